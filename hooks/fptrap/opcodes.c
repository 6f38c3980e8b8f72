#include "hooks/fptrap/opcodes.h"

#include <string.h>

enum { MAP_0F = 1, MAP_0F38, MAP_0F3A, MAP_HALF = 5 };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

struct opcode {
  unsigned map, prefix;
  uint8_t byte;
};

static struct opcode decode(const uint8_t *code) {
  unsigned prefix = NO_PREFIX;
  for (; (*code && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3", *code)) || *code >> 4 == 4;
       code++)
    prefix = *code == 0xf2   ? PREFIX_F2
             : *code == 0xf3 ? PREFIX_F3
             : *code == 0x66 ? PREFIX_66
                             : prefix;
  switch (*code) {
  case 0xc5: /* VEX, in two bytes and in three */
    return (struct opcode){MAP_0F, code[1] & 3, code[2]};
  case 0xc4:
    return (struct opcode){code[1] & 31, code[2] & 3, code[3]};
  case 0x62: /* EVEX */
    return (struct opcode){code[1] & 7, code[2] & 3, code[4]};
  default:
    if (code[1] == 0x38 || code[1] == 0x3a)
      return (struct opcode){code[1] == 0x38 ? MAP_0F38 : MAP_0F3A, prefix, code[2]};
    return (struct opcode){MAP_0F, prefix, code[1]};
  }
}

bool opcode_makes_values(const uint8_t *code) {
  struct opcode opcode = decode(code);
  if (opcode.map == MAP_0F3A) /* range, and comparisons of halves */
    return opcode.byte != 0x50 && opcode.byte != 0x51 && opcode.byte != 0xc2;
  if (opcode.map != MAP_0F && opcode.map != MAP_HALF)
    return true;
  /* With no prefix this converts from integers, which overflows only a half. */
  if (opcode.byte == 0x5b)
    return opcode.prefix == NO_PREFIX;
  static const uint8_t harmless[] = {0x2c, 0x2d, 0x2e, 0x2f, 0x5d, 0x5f,
                                     0x78, 0x79, 0x7a, 0x7b, 0xc2, 0xe6};
  return !memchr(harmless, opcode.byte, sizeof harmless);
}
