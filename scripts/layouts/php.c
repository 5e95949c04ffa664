/* Prints a PhpRelease, in the order of src/runtime/php/chain.h. */
#include <php.h>
/* These need what that defines. */
#include <Zend/zend_generators.h>
#include <Zend/zend_vm_opcodes.h>

#include "print.h"

int main(void) {
  printf("{%d, {", ZEND_MODULE_API_NO);
  OFFSET_OF(globals_frame, zend_executor_globals, current_execute_data);
  OFFSET_OF(frame_instruction, zend_execute_data, opline);
  OFFSET_OF(frame_function, zend_execute_data, func);
  OFFSET_OF(frame_flags, zend_execute_data, This.u1.type_info);
  OFFSET_OF(frame_previous, zend_execute_data, prev_execute_data);
  VALUE_OF(top_call_bit, __builtin_ctz(ZEND_CALL_TOP));
  OFFSET_OF(function_name, zend_op_array, function_name);
  OFFSET_OF(function_class, zend_op_array, scope);
  OFFSET_OF(function_file, zend_op_array, filename);
  OFFSET_OF(function_first_line, zend_op_array, line_start);
  OFFSET_OF(function_instructions, zend_op_array, opcodes);
  OFFSET_OF(function_instruction_count, zend_op_array, last);
  VALUE_OF(instruction_size, sizeof(zend_op));
  OFFSET_OF(instruction_line, zend_op, lineno);
  OFFSET_OF(instruction_code, zend_op, opcode);
  OFFSET_OF(instruction_variant, zend_op, extended_value);
  VALUE_OF(include_code, ZEND_INCLUDE_OR_EVAL);
  OFFSET_OF(class_name, zend_class_entry, name);
  OFFSET_OF(string_hash, zend_string, h);
  OFFSET_OF(string_length, zend_string, len);
  OFFSET_OF(string_data, zend_string, val);
  OFFSET_OF(generator_frame, zend_generator, execute_data);
  OFFSET_OF(generator_parent, zend_generator, node.parent);
  OFFSET_OF(generator_placeholder, zend_generator, execute_fake);
  printf("}},\n");
  return 0;
}
