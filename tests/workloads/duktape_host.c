// Runs main(SEED, ROUNDS) of a script in Duktape, and prints the result.
// Usage: duktape_host SCRIPT SEED ROUNDS
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  static char script[1 << 16];
  FILE* file = argc == 4 ? fopen(argv[1], "r") : NULL;
  if (file == NULL || fread(script, 1, sizeof script - 1, file) == 0) return 2;
  fclose(file);
  duk_context* context = duk_create_heap_default();
  duk_eval_string(context, script);
  duk_get_global_string(context, "main");
  for (int i = 2; i < 4; i++) duk_push_int(context, (int)strtol(argv[i], NULL, 10));
  duk_call(context, 2);
  puts(duk_to_string(context, -1));
  duk_destroy_heap(context);
  return 0;
}
