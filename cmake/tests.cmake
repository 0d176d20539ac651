# For `colcon test`. It runs outside the checkout, which would shadow the installed package.
find_package(ament_cmake_pytest REQUIRED)

foreach(directory svm vision pose detection recognition gallery presence signals pan_tilt pipeline)
  ament_add_pytest_test(${directory} test/${directory} TIMEOUT 1800
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
ament_add_pytest_test(ros test/ros TIMEOUT 1800
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} ENV "PYTEST_ADDOPTS=-m smoke")
