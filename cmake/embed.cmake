# cmake -DOUTPUT=FILE.c [-DFOLDER=DIR] -P embed.cmake writes the table of server/web/http.h, with
# the files in FOLDER. The assembler takes their bytes in, which is far quicker than compiling them.
if(FOLDER)
    file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*)
endif()

set(index 0)
foreach(name ${names})
    set(path ${FOLDER}/${name})
    file(SIZE ${path} size)
    file(SHA1 ${path} version)
    math(EXPR index "${index} + 1")
    set(symbol scened_viewer_file_${index})
    string(APPEND contents
           "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${path}\\\"\\n.popsection\");\n"
           "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n")
    string(APPEND rows "    {\"${name}\", \"${version}\", ${symbol}, ${size}},\n")
endforeach()

file(WRITE ${OUTPUT} "// Written by cmake/embed.cmake.\n#include \"server/web/http.h\"\n\n"
                     "${contents}\nconst viewer_file viewer_files[] = {\n${rows}    {0},\n};\n")
