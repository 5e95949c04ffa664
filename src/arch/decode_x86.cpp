// The length of any x86 instruction, and the effect of those that branch or use the stack.
#include <algorithm>
#include <string_view>

#include "arch/instruction.h"

namespace locus::arch {
namespace {

// What follows each opcode: m a ModRM byte; b, w and z a constant of 1, 2, and 2 or 4 bytes; B and Z a
// ModRM byte and such a constant; p nothing, as it is a prefix; x not understood; s special.
constexpr std::string_view kOneByteOperands =
    "mmmmbz..mmmmbz.s"
    "mmmmbz..mmmmbz.."
    "mmmmbzp.mmmmbzp."
    "mmmmbzp.mmmmbzp."
    "................"
    "................"
    "xxsmppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZBBmmmmmmmmmmmm"
    "..........x....."
    "ssss....bz......"
    "bbbbbbbbssssssss"
    "BBw.ssBZx.xxxbxx"
    "mmmmbbx.mmmmmmmm"
    "bbbbbbbbzzxb...."
    "pxppx.ss......mm";
constexpr std::string_view kTwoByteOperands =
    "mmmmx..x..xxxm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    ".....xx.sxsxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmxxmmmm"
    "zzzzzzzzzzzzzzzz"
    "mmmmmmmmmmmmmmmm"
    "xx.mBmxxxxxmBmmm"
    "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmx";

// Registers as instructions number them.
constexpr unsigned kEbx = 3;
constexpr unsigned kEsp = 4;
constexpr unsigned kEbp = 5;

class X86Decoder {
 public:
  X86Decoder(Bytes code, bool is_64_bit)
      : reader_(code.first(std::min<size_t>(code.size(), 15))),
        is_64_bit_(is_64_bit),
        word_(is_64_bit ? 8 : 4) {}

  Instruction decode() {
    if (!read_operands(read_opcode()) || !reader_.ok()) return {};
    out_.length = static_cast<uint8_t>(reader_.position());
    out_.flow = Flow::next;
    if (map_ == 1 && (opcode_ & 0xf0) == 0x80) out_.go(Flow::branch, out_.length + constant_);
    out_.is_padding = map_ == 1 ? opcode_ == 0x1f : map_ == 0 && opcode_ == 0x90 && rex_ == 0;
    if (map_ == 0 && !describe_flow() && !describe_push_or_pop()) describe_move();
    return out_;
  }

 private:
  // Returns the opcode's letter, as in the tables.
  char read_opcode() {
    for (opcode_ = reader_.u8(); kOneByteOperands[opcode_] == 'p'; opcode_ = reader_.u8()) {
      short_operands_ |= opcode_ == 0x66;
    }
    if (is_64_bit_ && (opcode_ & 0xf0) == 0x40) {
      rex_ = opcode_;
      opcode_ = reader_.u8();
    }
    if (opcode_ == 0x0f) {
      opcode_ = reader_.u8();
      map_ = opcode_ == 0x38 ? 2 : opcode_ == 0x3a ? 3 : 1;
      if (map_ != 1) opcode_ = reader_.u8();
    } else if (opcode_ == 0xc4 || opcode_ == 0xc5 || opcode_ == 0x62) {  // VEX and EVEX
      const uint8_t first = reader_.u8();
      map_ = opcode_ == 0xc5 ? 1 : first & 7;
      reader_.skip(opcode_ == 0xc5 ? 0 : opcode_ == 0xc4 ? 1 : 2);
      opcode_ = reader_.u8();
      if (map_ == 0) return 'x';
      if (map_ == 1 && opcode_ != 0x77) return kTwoByteOperands[opcode_] == 'B' ? 'B' : 'm';
    }
    if (map_ > 1) return map_ == 3 ? 'B' : 'm';
    return (map_ == 0 ? kOneByteOperands : kTwoByteOperands)[opcode_];
  }

  bool read_operands(char letter) {
    if (letter == 'm' || letter == 'B' || letter == 'Z') read_modrm();
    if (letter == 's' && (opcode_ & 0xfe) == 0xf6) {  // of this group, only test has a constant
      read_modrm();
      letter = (reg_ & 7) > 1 ? '.' : opcode_ == 0xf6 ? 'b' : 'z';
    } else if (letter == 's' && (opcode_ & 0xfc) == 0xa0) {
      reader_.skip(word_);
    } else if (letter == 's') {
      letter = 'z';
      ByteReader immediate = reader_;
      out_.constant = immediate.word(is_wide() ? 8 : 4);
      if (!short_operands_)
        out_.constant_register = static_cast<uint8_t>(dwarf((opcode_ & 7) | (rex_ & 1) << 3));
      if (is_wide()) reader_.skip(4);
    }
    if (letter == 'b' || letter == 'B') {
      constant_ = signed_bits(reader_.u8(), 0, 8);
    } else if (letter == 'w' || ((letter == 'z' || letter == 'Z') && short_operands_ && (rex_ & 8) == 0)) {
      constant_ = reader_.read<int16_t>();
    } else if (letter == 'z' || letter == 'Z') {
      constant_ = reader_.read<int32_t>();
    }
    return letter != 'x' && letter != 'p';
  }

  void read_modrm() {
    const uint8_t modrm = reader_.u8();
    mode_ = modrm >> 6;
    reg_ = bits(modrm, 3, 3) | (rex_ & 4) << 1;
    unsigned base = modrm & 7;
    if (mode_ != 3 && base == kEsp) {
      const uint8_t sib = reader_.u8();
      has_index_ = bits(sib, 3, 3) != kEsp || (rex_ & 2) != 0;
      base = sib & 7;
    }
    has_base_ = mode_ != 0 || base != kEbp;
    base_ = base | (rex_ & 1) << 3;
    if (mode_ == 1) displacement_ = signed_bits(reader_.u8(), 0, 8);
    if (mode_ == 2 || !has_base_) displacement_ = reader_.read<int32_t>();
  }

  bool describe_flow() {
    const unsigned group = opcode_ == 0xff ? reg_ & 7 : 0;
    if ((opcode_ & 0xf0) == 0x70 || (opcode_ & 0xfc) == 0xe0) {
      out_.go(Flow::branch, out_.length + constant_);
    } else if (opcode_ == 0xe9 || opcode_ == 0xeb) {
      out_.go(Flow::jump, out_.length + constant_);
    } else if (opcode_ == 0xe8 && constant_ == 0) {  // how 32-bit code learns its own address
      push(kNoRegister);
    } else if (opcode_ == 0xe8) {
      out_.go(Flow::call, out_.length + constant_);
      out_.is_direct_call = true;
    } else if (group == 2) {
      out_.flow = Flow::call;
    } else if (opcode_ == 0xc2 || opcode_ == 0xc3) {
      out_.flow = Flow::leave;
    } else if (group == 4) {
      const bool through_got = !has_index_ && (!has_base_ || (!is_64_bit_ && mode_ != 3 && base_ == kEbx));
      out_.flow = through_got ? Flow::leave : Flow::stop;
      out_.is_computed_jump = !through_got;
      if (mode_ == 3 && !through_got) out_.jumps_to = static_cast<uint8_t>(dwarf(base_));
    } else if (group == 3 || group == 5 || (opcode_ == 0 && mode_ == 0 && reg_ == 0 && base_ == 0)) {
      // Zeros would be an instruction, but one that no program uses.
      out_.flow = Flow::stop;
    }
    return out_.flow != Flow::next;
  }

  bool describe_push_or_pop() {
    const unsigned named = dwarf((opcode_ & 7) | (rex_ & 1) << 3);
    if ((opcode_ & 0xf8) == 0x50) {
      push(named);
    } else if (opcode_ == 0x68 || opcode_ == 0x6a || opcode_ == 0x9c ||
               (opcode_ == 0xff && (reg_ & 7) == 6)) {
      push(kNoRegister);
    } else if ((opcode_ & 0xf8) == 0x58) {
      pop(named, kEsp);
    } else if (opcode_ == 0x8f || opcode_ == 0x9d) {
      pop(kNoRegister, kEsp);
    } else if (opcode_ == 0xc9) {  // leave
      pop(dwarf(kEbp), kEbp);
    } else {
      return false;
    }
    return true;
  }

  void describe_move() {
    if (is_64_bit_ && !is_wide()) return;
    const unsigned reg = dwarf(reg_);
    const unsigned base = has_base_ && !has_index_ ? dwarf(base_) : kNoRegister;
    const bool is_arithmetic = opcode_ < 0x38;  // the next row is cmp
    if (opcode_ == 0x8d) {                      // lea
      out_.set(reg, base, displacement_);
    } else if ((opcode_ == 0x89 || opcode_ == 0x8b) && mode_ == 3) {
      opcode_ == 0x89 ? out_.set(base, reg) : out_.set(reg, base);
    } else if (opcode_ == 0x89 || opcode_ == 0x8b) {
      out_.access(opcode_ == 0x89, base, displacement_);
      out_.with(reg);
    } else if ((opcode_ == 0x81 || opcode_ == 0x83) && mode_ == 3 && (reg_ & 7) != 7) {
      const unsigned operation = reg_ & 7;  // 0 is add and 5 is sub
      out_.set(base, operation == 0 || operation == 5 ? base : kNoRegister,
               static_cast<int32_t>(operation == 5 ? -constant_ : constant_));
    } else if (is_arithmetic && (opcode_ & 7) == 1 && mode_ == 3) {
      out_.set(base, kNoRegister);
    } else if (is_arithmetic && (opcode_ & 7) == 3) {
      out_.set(reg, kNoRegister);
    }
  }

  void push(unsigned number) {
    out_.access(true, dwarf(kEsp), -word_);
    out_.with(number);
    out_.set(dwarf(kEsp), dwarf(kEsp), -word_);
  }

  void pop(unsigned number, unsigned base) {
    out_.access(false, dwarf(base), 0);
    out_.with(number);
    out_.set(dwarf(kEsp), dwarf(base), word_);
  }

  bool is_wide() const { return (rex_ & 8) != 0; }

  unsigned dwarf(unsigned number) const {
    constexpr uint8_t kRenumbered[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return is_64_bit_ && number < 8 ? kRenumbered[number] : number;
  }

  ByteReader reader_;
  bool is_64_bit_;
  int32_t word_;
  Instruction out_;

  bool short_operands_ = false;
  unsigned rex_ = 0;
  unsigned map_ = 0;
  unsigned opcode_ = 0;
  unsigned mode_ = 0;
  unsigned reg_ = 0;
  unsigned base_ = 0;
  bool has_base_ = false;
  bool has_index_ = false;
  int32_t displacement_ = 0;
  int64_t constant_ = 0;
};

}  // namespace

Instruction decode_x86_64(Bytes code, bool /*thumb*/) { return X86Decoder(code, true).decode(); }
Instruction decode_x86_32(Bytes code, bool /*thumb*/) { return X86Decoder(code, false).decode(); }

// Without its prefixes a call has 2 to 7 bytes, and the same length in both modes.
bool ends_with_x86_call(Bytes code) {
  for (size_t length = 2; length <= std::min<size_t>(code.size(), 7); ++length) {
    const Instruction last = X86Decoder(code.last(length), true).decode();
    if (last.flow == Flow::call && last.length == length) return true;
  }
  return false;
}

}  // namespace locus::arch
