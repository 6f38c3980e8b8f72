#include "hooks/torch/library.h"

#include "common/base/kinds.h"
#include "hooks/kit/api.h"
#include "hooks/kit/imports.h"
#include "hooks/torch/returned_objects.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* at::RecordFunctionCallback. It ends in a flag for each kind of scope and three more. There is
 * room here for kinds to be added. */
struct callback {
  const void *start;
  record_end_callback *end;
  double sampling_probability;
  bool flags[40];
};

/* std::string of libstdc++ */
struct string {
  char *characters;
  size_t length;
  char short_characters[16];
};

struct torch_library torch;

#if defined(__aarch64__)
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl call_for_object\n"
        ".hidden call_for_object\n"
        "call_for_object: mov x8, x0\n"
        "mov x16, x1\n"
        "mov x0, x2\n"
        "br x16\n"
        ".popsection");
#endif

static struct {
  uint64_t (*add_callback)(struct callback);
  void (*print_schema)(void *stream, const void *schema);
  void (*construct_stream)(void *stream);
  void (*destroy_stream)(void *stream);
  const void *stream_contents, *dump_operator; /* each returns a string */
  void (*delete_memory)(void *), (*destroy_old_string)(char **);
} cxx;

#define STRING_STREAM "St7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEE"

static const struct symbol_binding symbols[] = {
    {"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", &cxx.add_callback},
    {"_ZN" STRING_STREAM "C1Ev", &cxx.construct_stream},
    {"_ZN" STRING_STREAM "D1Ev", &cxx.destroy_stream},
    {"_ZNK" STRING_STREAM "3strEv", &cxx.stream_contents},
    {"_ZdlPv", &cxx.delete_memory},
    {"_ZN2at14removeCallbackEm", &torch.remove_callback},
    {"_ZNK2at14RecordFunction4nameEv", &torch.record_name},
    {"_ZNK2at14RecordFunction10num_inputsEv", &torch.record_input_count},
    {"_ZNK2at14RecordFunction11num_outputsEv", &torch.record_output_count},
    {"_ZN2at14RecordFunction15currentThreadIdEv", &torch.thread_id},
    {"_ZN2at15sequence_number4peekEv", &torch.next_sequence_number},
    {"_ZN2at18in_parallel_regionEv", &torch.in_parallel_region},
    {"_ZN3c108GradMode10is_enabledEv", &torch.grad_mode_enabled},
    {"_ZNK3c1010TensorImpl13requires_gradEv", &torch.requires_grad},
    {"_ZNK3c1010TensorImpl4gradEv", &torch.grad},
    {"_ZN5torch8autograd4impl14grad_fn_unsafeERKN2at6TensorE", &torch.grad_function},
    {"_ZN3c108toStringENS_11DispatchKeyE", &torch.dispatch_key_name},
    {"aoti_torch_assign_tensors_out", &torch.new_handle},
    {"aoti_torch_delete_tensor_object", &torch.delete_handle},
    {"aoti_torch_get_data_ptr", &torch.data_pointer},
    {"aoti_torch_empty_strided", &torch.empty_strided},
    {"aoti_torch__reinterpret_tensor", &torch.reinterpret},
    {"aoti_torch_cpu_mul_Scalar", &torch.multiply},
    {"aoti_torch_scalar_to_tensor_float64", &torch.scalar_tensor},
    {"aoti_torch_device_type_cpu", &torch.cpu},
    {"aoti_torch_device_type_cuda", &torch.cuda},
    {"aoti_torch_dtype_float32", &torch.float32},
    {"aoti_torch_dtype_float64", &torch.float64},
};

const char *library_bind(void *libtorch_cpu) {
  void *libtorch_cuda = python_loaded_library("libtorch_cuda.so", NULL);
  struct symbol_binding stream = {"aoti_torch_get_current_cuda_stream", &torch.current_cuda_stream};
  if (libtorch_cuda)
    bind_symbols(libtorch_cuda, &stream, 1);
  torch.handle = libtorch_cpu;
  /* Before 2.6 a schema's printer is not exported, and strings are of the old C++ ABI. */
  struct symbol_binding printer = {"_ZN3c10lsERSoRKNS_14FunctionSchemaE", &cxx.print_schema};
  struct symbol_binding dumper[] = {
      {"_ZNK3c104impl13OperatorEntry9dumpStateEv", &cxx.dump_operator},
      {"_ZNSsD1Ev", &cxx.destroy_old_string}};
  if (bind_symbols(libtorch_cpu, &printer, 1) &&
      bind_symbols(libtorch_cpu, dumper, ARRAY_LENGTH(dumper)))
    return printer.name;
  return bind_symbols(libtorch_cpu, symbols, ARRAY_LENGTH(symbols));
}

uint64_t library_observe(const void *start, record_end_callback *end) {
  struct callback callback = {.start = start, .end = end, .sampling_probability = 1};
  memset(callback.flags, true, sizeof callback.flags);
  /* Autograd rebuilds each scope's callbacks at every node. These are for mobile builds. */
  memset(&callback.flags[FIRST_UNOBSERVED_SCOPE], false, UNOBSERVED_SCOPE_COUNT);
  return cxx.add_callback(callback);
}

/* Through a pipe, so that a wild pointer gives EFAULT. */
bool peek(const void *from, void *to, size_t size) {
  int ends[2];
  if ((uintptr_t)from < 4096 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
    return false;
  bool copied =
      write(ends[1], from, size) == (ssize_t)size && read(ends[0], to, size) == (ssize_t)size;
  close(ends[0]);
  close(ends[1]);
  return copied;
}

/* The dispatcher's entry for an op holds two strings that name it, and then its schema. */
static void print_from_entry(struct text *text, const char *const *schema) {
  const char *const *entry = schema - 2;
  char *dump, name[8];
  if (!peek(entry[0], name, sizeof name) || strncmp(name, *schema, sizeof name) != 0)
    return;
  call_for_object((void *)&dump, cxx.dump_operator, (uintptr_t)entry);
  const char *line = strstr(dump, "\nschema: ");
  if (line)
    text_addf(text, "%.*s", (int)strcspn(line + 1, "\n"), line + 1);
  cxx.destroy_old_string(&dump);
}

void library_print_schema(struct text *text, const void *schema) {
  if (!cxx.print_schema) {
    print_from_entry(text, schema);
    return;
  }
  _Alignas(16) char stream[1024];
  struct string printed;
  cxx.construct_stream(stream);
  cxx.print_schema(stream, schema);
  call_for_object(&printed, cxx.stream_contents, (uintptr_t)stream);
  cxx.destroy_stream(stream);
  text_add(text, printed.characters);
  if (printed.characters != printed.short_characters)
    cxx.delete_memory(printed.characters);
}
