# For colcon: the Python package, its compiled loops and the command line.
set(package_dir "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}")

find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
set(loops_source ${PROJECT_SOURCE_DIR}/${PROJECT_NAME}/svm/loops.py)
add_custom_command(OUTPUT loops.c DEPENDS ${loops_source}
  COMMAND Python3::Interpreter -m cython -3 ${loops_source} -o loops.c)
add_custom_target(loops_in_c DEPENDS loops.c)

function(add_loops directory)
  string(MAKE_C_IDENTIFIER ${directory}/loops target)
  Python3_add_library(${target} MODULE WITH_SOABI loops.c)
  add_dependencies(${target} loops_in_c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME loops LIBRARY_OUTPUT_DIRECTORY ${directory})
  file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/loops.flags flags)
  target_compile_options(${target} PRIVATE ${flags} ${ARGN})
  install(TARGETS ${target} DESTINATION ${package_dir}/${directory})
endfunction()

add_loops(svm)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_loops(svm/avx2 -mavx2)
endif()

# rosidl has already called ament_python_install_package(face_svm_ros), and a second call
# clashes. So install our modules over the generated package; our __init__.py must come last.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${package_dir}
  PATTERN "__pycache__" EXCLUDE
  PATTERN "definitions" EXCLUDE  # a link to msg/
  # What `pip install -e .` generates in the checkout.
  PATTERN "msg" EXCLUDE PATTERN "srv" EXCLUDE PATTERN "action" EXCLUDE PATTERN "*.so" EXCLUDE)
install(DIRECTORY msg/ DESTINATION ${package_dir}/media/definitions)
install(PROGRAMS scripts/face-svm DESTINATION bin)
