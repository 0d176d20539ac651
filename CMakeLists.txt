cmake_minimum_required(VERSION 3.21)
project(face_svm_ros)

option(INSTALL_PYTHON "Install the Python code too. setup.py does that itself." ON)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES geometry_msgs sensor_msgs std_msgs)
include(cmake/drop_missing_includes.cmake)
include(cmake/unity_build.cmake)

foreach(node segmentation pose detection recognition pipeline viewer tf hri vision head
        head_simulator camera presence anonymizer signals)
  install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME} RENAME ${node}_node)
endforeach()
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME})

if(BUILD_TESTING)
  include(cmake/tests.cmake)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# Last, since from ament_cmake_python 2.8.7 it is ament_package() that installs rosidl's package.
if(INSTALL_PYTHON)
  include(cmake/python_code.cmake)
endif()
