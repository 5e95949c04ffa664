/* Prints the members of a designated initializer. */
int printf(const char* format, ...);

#define VALUE_OF(name, value) printf(" ." #name " = %d,", (int)(value))
#define OFFSET_OF(name, type, member) VALUE_OF(name, __builtin_offsetof(type, member))
