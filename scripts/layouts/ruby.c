/* Prints a RubyLayout, in the order of src/runtime/ruby/chain.h. */
#ifdef FROM_SOURCE
#include "internal/class.h"
#include "iseq.h"
#include "ractor_core.h"
#include "ruby/version.h"
#include "vm_core.h"
#define RELEASE (RUBY_API_VERSION_MAJOR * 100 + RUBY_API_VERSION_MINOR)
#elif defined SHAPE_FLAG_SHIFT /* The header of MJIT, which Ruby has up to 3.2, states no version. */
#define RELEASE 302
#else
#define RELEASE 301
#endif

#include "print.h"

int main(void) {
  printf("{");
  VALUE_OF(release, RELEASE);
  OFFSET_OF(vm_ractors, rb_vm_t, ractor.set);
  OFFSET_OF(ractor_node, rb_ractor_t, vmlr_node);
  OFFSET_OF(ractor_threads, rb_ractor_t, threads.set);
#if RELEASE >= 302
  OFFSET_OF(thread_native, rb_thread_t, nt);
  OFFSET_OF(thread_handle, struct rb_native_thread, thread_id);
#else
  OFFSET_OF(thread_handle, rb_thread_t, thread_id);
#endif
  OFFSET_OF(thread_context, rb_thread_t, ec);
  OFFSET_OF(thread_name, rb_thread_t, name);
  OFFSET_OF(context_stack, rb_execution_context_t, vm_stack);
  OFFSET_OF(context_stack_words, rb_execution_context_t, vm_stack_size);
  OFFSET_OF(context_frame, rb_execution_context_t, cfp);
  VALUE_OF(frame_size, sizeof(rb_control_frame_t));
  OFFSET_OF(frame_pc, rb_control_frame_t, pc);
  OFFSET_OF(frame_iseq, rb_control_frame_t, iseq);
  OFFSET_OF(frame_environment, rb_control_frame_t, ep);
  OFFSET_OF(iseq_body, rb_iseq_t, body);
  OFFSET_OF(body_size, struct rb_iseq_constant_body, iseq_size);
  OFFSET_OF(body_instructions, struct rb_iseq_constant_body, iseq_encoded);
  OFFSET_OF(body_path, struct rb_iseq_constant_body, location.pathobj);
  OFFSET_OF(body_base_label, struct rb_iseq_constant_body, location.base_label);
  OFFSET_OF(body_label, struct rb_iseq_constant_body, location.label);
  OFFSET_OF(body_first_line, struct rb_iseq_constant_body, location.first_lineno);
  OFFSET_OF(body_lines, struct rb_iseq_constant_body, insns_info.body);
  OFFSET_OF(body_line_count, struct rb_iseq_constant_body, insns_info.size);
  OFFSET_OF(body_line_index, struct rb_iseq_constant_body, insns_info.succ_index_table);
  VALUE_OF(line_size, sizeof(struct iseq_insn_info_entry));
  OFFSET_OF(method_definition, rb_method_entry_t, def);
  OFFSET_OF(method_owner, rb_method_entry_t, owner);
  OFFSET_OF(definition_id, rb_method_definition_t, original_id);
  VALUE_OF(last_operator_id, tLAST_OP_ID);
  VALUE_OF(singleton_bit, __builtin_ctz(RUBY_FL_SINGLETON));
#if RELEASE >= 303
  VALUE_OF(class_path, sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, classpath));
  VALUE_OF(class_attached, sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, as));
#elif RELEASE == 302
  VALUE_OF(class_values, sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, iv_ptr));
  OFFSET_OF(vm_shapes, rb_vm_t, shape_list);
#else
  OFFSET_OF(class_extension, struct RClass, ptr);
  OFFSET_OF(extension_variables, struct rb_classext_struct, iv_tbl);
#endif
  printf("},\n");
  return 0;
}
