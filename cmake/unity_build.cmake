# Reading the same C++ headers again for each message would be most of the build.
foreach(support c fastrtps_c fastrtps_cpp)  # the others cannot be joined
  set(target ${PROJECT_NAME}__rosidl_typesupport_${support})
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${target} PRIVATE -Wno-redundant-decls)
  endif()
endforeach()
