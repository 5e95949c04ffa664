# A script that writes the bytes of INPUT to OUTPUT, as the C array NAME with NAME_size.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE ${OUTPUT} "_Alignas(8) const unsigned char ${NAME}[] = {${bytes}};
const unsigned ${NAME}_size = sizeof ${NAME};\n")
