#include "symbolize/dwarf/dwarf_lines.h"

#include <dwarf.h>

#include <algorithm>

#include "base/disk_cache.h"
#include "base/sorted_ranges.h"

namespace locus::symbolize {

class LineTable::Parser {
 public:
  Parser(const DwarfUnit& unit, Bytes bytes, LineTable& table)
      : unit_(unit), bytes_(bytes), reader_(bytes), table_(table), encoding_(unit.encoding()) {}

  bool parse() {
    if (!read_header()) return false;
    while (!reader_.at_end()) run_instruction();
    return reader_.ok();
  }

 private:
  static constexpr size_t kMaxPath = 4096;

  bool read_header() {
    read_initial_length(reader_, encoding_.offset_size);
    encoding_.version = reader_.u16();
    if (encoding_.version < 2 || encoding_.version > 5) return false;
    if (encoding_.version == 5) reader_.skip(2);  // sizes of addresses and segments
    const uint64_t header_length = reader_.word(encoding_.offset_size);
    const uint64_t program = reader_.position() + header_length;
    instruction_size_ = reader_.u8();
    reader_.skip(encoding_.version >= 4 ? 2 : 1);  // operations in an instruction, and is_stmt
    line_base_ = reader_.read<int8_t>();
    line_range_ = reader_.u8();
    opcode_base_ = reader_.u8();
    if (line_range_ == 0 || opcode_base_ == 0) return false;
    operand_counts_ = reader_.bytes(opcode_base_ - 1U);
    encoding_.version == 5 ? read_described_files() : read_classic_files();
    reader_.seek(program);
    return reader_.ok();
  }

  void read_classic_files() {
    table_.directories_.emplace_back(unit_.text(unit_.root().get(Attribute::comp_dir)));
    for (auto name = reader_.c_string(); !name.empty(); name = reader_.c_string()) {
      table_.directories_.emplace_back(name.substr(0, kMaxPath));
    }
    table_.files_.emplace_back();  // they count from 1
    for (auto name = reader_.c_string(); !name.empty(); name = reader_.c_string()) {
      table_.files_.push_back({std::string(name.substr(0, kMaxPath)), reader_.uleb128()});
      reader_.uleb128();  // time
      reader_.uleb128();  // size
    }
  }

  void read_described_files() {
    for (File& directory : read_described_list()) table_.directories_.push_back(std::move(directory.name));
    table_.files_ = read_described_list();
  }

  std::vector<File> read_described_list() {
    constexpr uint64_t kMaxFiles = 1U << 18U;
    std::vector<std::pair<uint64_t, uint32_t>> columns(reader_.u8());
    for (auto& [content, form] : columns) {
      content = reader_.uleb128();
      form = static_cast<uint32_t>(reader_.uleb128());
    }
    const uint64_t count = reader_.uleb128();
    if (count > reader_.remaining() || count > kMaxFiles) reader_.set_failed();
    std::vector<File> files;
    while (files.size() < count && reader_.ok()) {
      File& file = files.emplace_back();
      for (const auto& [content, form] : columns) {
        const FormValue value = read_form(reader_, form, encoding_);
        if (content == DW_LNCT_path) file.name = unit_.text(&value, bytes_).substr(0, kMaxPath);
        if (content == DW_LNCT_directory_index) file.directory = value.number;
      }
      if (!unit_.file().afford(columns.size() + file.name.size())) reader_.set_failed();
    }
    return files;
  }

  void run_instruction() {
    const uint8_t opcode = reader_.u8();
    if (opcode >= opcode_base_) {
      const unsigned step = opcode - opcode_base_;
      advance(step / line_range_);
      row_.position.line += static_cast<uint32_t>(line_base_) + step % line_range_;
      return add_row();
    }
    switch (opcode) {
      case 0:
        return run_extended(ByteReader(reader_.bytes(reader_.uleb128())));
      case DW_LNS_copy:
        return add_row();
      case DW_LNS_advance_pc:
        return advance(reader_.uleb128());
      case DW_LNS_const_add_pc:
        return advance((255U - opcode_base_) / line_range_);
      case DW_LNS_fixed_advance_pc:
        row_.address += reader_.u16();
        return;
      case DW_LNS_advance_line:
        row_.position.line += static_cast<uint32_t>(reader_.sleb128());
        return;
      case DW_LNS_set_file:
        row_.position.file = static_cast<uint32_t>(reader_.uleb128());
        return;
      default:
        for (unsigned operand = 0; operand < operand_counts_[opcode - 1U]; ++operand) reader_.uleb128();
    }
  }

  void run_extended(ByteReader operands) {
    const uint8_t opcode = operands.u8();
    if (opcode == DW_LNE_set_address)
      row_.address = operands.word(static_cast<unsigned>(operands.remaining()));
    if (opcode == DW_LNE_set_discriminator) discriminator_ = static_cast<uint32_t>(operands.uleb128());
    if (opcode == DW_LNE_end_sequence) end_sequence();
  }

  void advance(uint64_t instructions) { row_.address += instructions * instruction_size_; }

  // Of several rows at one address the last counts, and a row that repeats its position adds nothing.
  void add_row() {
    std::vector<Row>& rows = table_.rows_;
    const uint32_t discriminator = std::exchange(discriminator_, 0);
    if (rows.size() > first_row_ && rows.back().address == row_.address) rows.pop_back();
    if (rows.size() > first_row_) {
      const Row& last = rows.back();
      if (last.address > row_.address) return;
      if (!table_.has_discriminators_ && last.position.file == row_.position.file &&
          last.position.line == row_.position.line)
        return;
    }
    if (table_.has_discriminators_) {
      table_.discriminators_.resize(rows.size());
      table_.discriminators_.push_back(discriminator);
    }
    rows.push_back(row_);
  }

  void end_sequence() {
    std::vector<Row>& rows = table_.rows_;
    const AddressRange range{rows.size() > first_row_ ? rows[first_row_].address : 0, row_.address};
    if (is_live_code(range, encoding_)) {
      table_.sequences_.push_back({range, first_row_, rows.size()});
      first_row_ = rows.size();
    }
    rows.resize(first_row_);
    row_ = kFirstRow;
  }

  static constexpr Row kFirstRow{0, {1, 1}};

  const DwarfUnit& unit_;
  Bytes bytes_;
  ByteReader reader_;
  LineTable& table_;
  Encoding encoding_;
  uint8_t instruction_size_ = 1;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 1;
  uint8_t opcode_base_ = 1;
  Bytes operand_counts_;
  Row row_ = kFirstRow;
  uint32_t discriminator_ = 0;
  size_t first_row_ = 0;  // of the sequence that is being read
};

LineTable::LineTable(const DwarfUnit& unit, bool with_discriminators)
    : has_discriminators_(with_discriminators) {
  const FormValue* offset = unit.root().get(Attribute::stmt_list);
  if (offset == nullptr) return;
  const SectionPart part = unit.file().unit_at(DwarfSection::line, offset->number);
  if (!unit.file().afford(part.bytes.size())) return;
  if (!Parser(unit, part.bytes, *this).parse()) unit.file().report_damage("line tables");
  unit.file().elf().release(part.bytes);
  rows_.shrink_to_fit();
  sort_by_start(sequences_);
}

const LineTable::Row* LineTable::row_at(uint64_t address) const {
  const Sequence* sequence = find_holder(sequences_, address);
  if (sequence == nullptr) return nullptr;
  const auto after =
      std::upper_bound(rows_.data() + sequence->first_row, rows_.data() + sequence->end_row, address,
                       [](uint64_t wanted, const Row& row) { return wanted < row.address; });
  return std::prev(after);
}

LineTable::LineTable(ByteReader& saved) {
  read_array(saved, rows_);
  read_array(saved, sequences_);
  directories_.resize(saved.u32());
  for (std::string& directory : directories_) read_array(saved, directory);
  files_.resize(saved.u32());
  for (File& file : files_) {
    read_array(saved, file.name);
    file.directory = saved.u64();
  }
}

void LineTable::save(std::string& out) const {
  append_array(out, rows_);
  append_array(out, sequences_);
  append_value(out, static_cast<uint32_t>(directories_.size()));
  for (const std::string& directory : directories_) append_array(out, directory);
  append_value(out, static_cast<uint32_t>(files_.size()));
  for (const File& file : files_) {
    append_array(out, file.name);
    append_value(out, file.directory);
  }
}

SourcePosition LineTable::at(uint64_t address) const {
  const Row* row = row_at(address);
  return row == nullptr ? SourcePosition() : row->position;
}

uint32_t LineTable::discriminator_at(uint64_t address) const {
  const Row* row = has_discriminators_ ? row_at(address) : nullptr;
  return row == nullptr ? 0 : discriminators_[static_cast<size_t>(row - rows_.data())];
}

std::string LineTable::path(uint32_t file) const {
  if (file >= files_.size() || files_[file].name.empty()) return {};
  const auto& [name, directory] = files_[file];
  if (directory >= directories_.size()) return name;
  const std::string path = join_path(directories_[static_cast<size_t>(directory)], name);
  return directory == 0 ? path : join_path(directories_[0], path);
}

std::string join_path(std::string_view directory, std::string_view path) {
  if (directory.empty() || path.starts_with('/')) return std::string(path);
  while (path.starts_with("./")) path.remove_prefix(2);
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path);
}

}  // namespace locus::symbolize
