# Compiles each folder of a target's sources as one file. Reading gRPC's headers takes longer than
# most sources do, so this is several times as fast. Private names must differ within a folder.
function(redial_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${REDIAL_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder ${source} DIRECTORY)
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    # clang's static analyser looks into included sources only under a name with this word in it.
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP UnifiedSource_${folder})
  endforeach()
endfunction()
