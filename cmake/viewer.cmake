# scened_embed_viewer(OUTPUT) adds the rules that build the viewer into the C file OUTPUT.
function(scened_embed_viewer output)
    set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
    add_custom_command(OUTPUT ${output} DEPENDS ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -P ${script})
endfunction()
