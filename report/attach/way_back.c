#include "report/attach/way_back.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define PAGE_BYTES 4096
/* In an XSAVE area. */
#define KERNEL_FIELDS_OFFSET 464
#define FEATURES_OFFSET 512
#define FIRST_COMPONENT_OFFSET 576
/* A wait that returns one of these is started again. */
#define FIRST_RESTART_CODE 512
#define LAST_RESTART_CODE 516

/* mov %rax, %rdi; mov %rbx, %rsp; mov $SYS_rt_sigreturn, %eax; syscall */
static const uint8_t code[WAY_BACK_CODE_BYTES] = {
    0x48, 0x89, 0xc7, 0x48, 0x89, 0xdc, 0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};

/* The rest of the page in which a segment of code ends is executable, and is not used. */
static int place_code(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start,
                      void *context) {
  struct remote_thread *remote = context;
  GElf_Addr bias;
  GElf_Phdr segment;
  Elf *elf = *path == '/' ? dwfl_module_getelf(module, &bias) : NULL;
  (void)data, (void)start;
  for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
    uint64_t end = bias + segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && -end % PAGE_BYTES >= sizeof code &&
        target_write(remote->target, end, code, sizeof code)) {
      remote->way_back = end;
      return DWARF_CB_ABORT;
    }
  }
  return DWARF_CB_OK;
}

/* The kernel wants to be told the area's size, and refuses one with room for unused features. */
static uint64_t push_vectors(struct remote_thread *remote) {
  static char area[MAX_VECTOR_STATE_BYTES + FP_XSTATE_MAGIC2_SIZE];
  uint64_t features;
  uint32_t size = FIRST_COMPONENT_OFFSET, magic = FP_XSTATE_MAGIC2;
  memcpy(area, remote->vectors, remote->vector_bytes);
  memcpy(&features, area + FEATURES_OFFSET, sizeof features);
  for (unsigned feature = 2, bytes, offset, unused; feature < 64; feature++)
    if (features >> feature & 1 &&
        __get_cpuid_count(0xd, feature, &bytes, &offset, &unused, &unused) && offset + bytes > size)
      size = offset + bytes;
  struct _fpx_sw_bytes fields = {FP_XSTATE_MAGIC1, size + sizeof magic, features | 3, size, {0}};
  memcpy(area + KERNEL_FIELDS_OFFSET, &fields, sizeof fields);
  memcpy(area + size, &magic, sizeof magic);
  remote->stack = ((remote->stack - fields.extended_size) & ~63ULL) + fields.extended_size;
  return remote_push(remote, area, fields.extended_size);
}

bool way_back_prepare(struct remote_thread *remote) {
  enum { HAS_XSAVE_AND_SS = 7, SYSCALL_BYTES = 2 };
  const struct user_regs_struct *r = &remote->registers;
  bool restarts =
      (long)r->orig_rax >= 0 && -r->rax >= FIRST_RESTART_CODE && -r->rax <= LAST_RESTART_CODE;
  unsigned long long values[] = {r->r8,
                                 r->r9,
                                 r->r10,
                                 r->r11,
                                 r->r12,
                                 r->r13,
                                 r->r14,
                                 r->r15,
                                 r->rdi,
                                 r->rsi,
                                 r->rbp,
                                 r->rbx,
                                 r->rdx,
                                 restarts ? r->orig_rax : r->rax,
                                 r->rcx,
                                 r->rsp,
                                 r->rip - (restarts ? SYSCALL_BYTES : 0),
                                 r->eflags,
                                 r->cs | r->ss << 48};
  /* Flags that are not valid make the kernel leave the alternate stack as it is. */
  ucontext_t frame = {.uc_flags = HAS_XSAVE_AND_SS,
                      .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
                      .uc_mcontext.fpregs = (fpregset_t)push_vectors(remote)};
  memcpy(frame.uc_mcontext.gregs, values, sizeof values);
  memcpy(&frame.uc_sigmask, &remote->signal_mask, sizeof remote->signal_mask);
  remote->frame = remote_push(remote, &frame, sizeof frame);
  if (place_code(remote->target->libc, NULL, "/", 0, remote) == DWARF_CB_OK)
    dwfl_getmodules(remote->target->modules, place_code, remote, 0);
  return remote->way_back && remote->frame && frame.uc_mcontext.fpregs;
}
#endif
