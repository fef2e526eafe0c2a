set(SCENED_WEB_FOLDER ${PROJECT_SOURCE_DIR}/client/web)

# Installs the packages that the viewer is built from, unless they are as new as their lock file.
function(scened_install_web_packages)
    set(lock ${SCENED_WEB_FOLDER}/package-lock.json)
    set(installed ${SCENED_WEB_FOLDER}/node_modules/.package-lock.json)
    if(${lock} IS_NEWER_THAN ${installed})
        execute_process(COMMAND ${NPM_PROGRAM} ci --include=dev --no-audit --no-fund
                        WORKING_DIRECTORY ${SCENED_WEB_FOLDER} RESULT_VARIABLE failure)
        if(failure)
            message(FATAL_ERROR "npm could not install the viewer's packages. "
                                "-DSCENED_VIEWER=OFF builds without it.")
        endif()
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lock} ${installed})
endfunction()

# scened_embed_viewer(OUTPUT) adds the rules that build the viewer into the C file OUTPUT.
function(scened_embed_viewer output)
    set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
    if(NOT SCENED_VIEWER)
        add_custom_command(OUTPUT ${output} DEPENDS ${script} VERBATIM
                           COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -P ${script})
        return()
    endif()

    find_program(NODE_PROGRAM node)
    find_program(NPM_PROGRAM npm)
    if(NOT NODE_PROGRAM OR NOT NPM_PROGRAM)
        message(FATAL_ERROR "The viewer needs node and npm. -DSCENED_VIEWER=OFF builds without it.")
    endif()
    scened_install_web_packages()

    file(GLOB_RECURSE sources CONFIGURE_DEPENDS
         ${SCENED_WEB_FOLDER}/src/* ${SCENED_WEB_FOLDER}/viewer/*)
    set(bundle ${PROJECT_BINARY_DIR}/viewer)
    add_custom_command(
        OUTPUT ${output} COMMENT "Bundling the viewer" VERBATIM
        DEPENDS ${script} ${sources} ${SCENED_WEB_FOLDER}/package-lock.json
        COMMAND ${CMAKE_COMMAND} -E rm -rf ${bundle}
        COMMAND ${NODE_PROGRAM} ${SCENED_WEB_FOLDER}/viewer/build.mjs ${bundle}
        COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFOLDER=${bundle} -P ${script})
endfunction()
