# Builds a package's msg/ directory. These packages have no wheels, so the tests use these stand-ins,
# which hold only the fields of the messages that we use.
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/drop_missing_includes.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/unity_build.cmake)
ament_package()
