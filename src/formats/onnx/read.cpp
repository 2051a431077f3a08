// The numbers of the fields are those of onnx.proto.
#include "formats/onnx/read.hpp"

#include "formats/limits.hpp"
#include "formats/unread.hpp"

namespace gpudiff::onnx {
namespace {

struct node {
  std::string op;
  std::vector<std::string> inputs, outputs;
  std::map<std::string, std::int64_t> numbers;
  std::optional<stored_tensor> constant;

  [[nodiscard]] std::string input(std::size_t i) const { return i < inputs.size() ? inputs[i] : ""; }
  [[nodiscard]] std::int64_t number(char const* name, std::int64_t otherwise) const {
    return numbers.contains(name) ? numbers.at(name) : otherwise;
  }
};

class model_reader {
 public:
  model_reader(location const& file, std::uint64_t size, data_opener const& open_data)
      : input_{file, size, "the ONNX model"},
        origin_{file.data->origin()},
        tensor_reader_{[&](std::string const& name) {
          auto& opened = data_files_[name];
          if (!opened) index_.files.push_back(opened = open_data(name));
          return opened;
        }} {}

  checkpoint read() {
    index_.format = file_format::onnx;
    bool has_graph = false;
    for_each_field(input_, input_.remaining(), [&](field const& found) {
      if (found.number == 2 || found.number == 3)
        index_.metadata.set(found.number == 2 ? "producer_name" : "producer_version", take_text(input_, found));
      if (found.number == 7 || found.number == 25) read_nodes(found, found.number == 7, 0);
      if (found.number == 20) list_unread(index_, {{"training_info", false}});
      has_graph = has_graph || found.number == 7;
    });
    if (!has_graph) fail(errc::corrupt_file, "truncated or damaged: the ONNX model has no graph");
    for (node const& one : nodes_) note_use(one);
    for (auto const& [name, stored] : tensors_) note_codes_by_name(name);
    for (auto& [name, stored] : tensors_) {
      if (stored.content.where.data) {
        index_.tensors.push_back(std::move(stored.content));
      } else {
        report_unread(index_, origin_, {{name, !stored.is_text}}, "it is sparse, or its type is unsupported");
      }
    }
    sort_tensors(index_);
    return std::move(index_);
  }

 private:
  void add(std::string const& name, stored_tensor stored) {
    require_room_for_tensor(tensors_.size());
    // Two branches may each have a tensor of one name.
    stored.content.name = name;
    while (tensors_.contains(stored.content.name)) stored.content.name = formatted("{}#{}", name, ++repeats_[name] + 1);
    std::string const unique = stored.content.name;
    tensors_.emplace(unique, std::move(stored));
  }

  /// Of a graph or a function.
  void read_nodes(field const& whole, bool is_graph, std::size_t depth) {
    if (depth == limits::nesting)
      fail(errc::unsupported, "its graphs are nested deeper than the limit of {} levels", limits::nesting);
    for_each_field(input_, whole.size, [&](field const& found) {
      if (found.number == (is_graph ? 1 : 7)) read_node(found, depth);
      if (is_graph && found.number == 15) add("sparse_initializer", {});
      if (!is_graph || found.number != 5) return;
      stored_tensor const stored = tensor_reader_.read(input_, found.size);
      add(stored.content.name, stored);
    });
  }

  void read_attribute(field const& whole, node& owner, std::size_t depth) {
    std::string name;
    std::optional<std::int64_t> number;
    std::string floats;
    for_each_field(input_, whole.size, [&](field const& found) {
      if (found.number == 1) name = take_text(input_, found);
      if (found.number == 3) number = static_cast<std::int64_t>(found.size);
      if (found.number == 5) owner.constant = tensor_reader_.read(input_, found.size);
      if (found.number == 6 || found.number == 11) read_nodes(found, true, depth + 1);
      if ((found.number == 2 || found.number == 7) && found.wire != field::encoding::varint)
        floats += input_.take(found.size);
      if (found.number == 22) owner.constant.emplace();
    });
    if (number) owner.numbers[name] = *number;
    if (name != "value_float" && name != "value_floats") return;
    shape const dims =
        name == "value_float" && floats.size() >= sizeof(float) ? shape{} : shape{floats.size() / sizeof(float)};
    owner.constant = stored_tensor{{{{}, dtype::f32, dims}, in_memory(std::move(floats))}};
  }

  void read_node(field const& whole, std::size_t depth) {
    node found;
    for_each_field(input_, whole.size, [&](field const& part) {
      if (part.number == 1 || part.number == 2)
        (part.number == 1 ? found.inputs : found.outputs).push_back(take_text(input_, part));
      if (part.number == 4) found.op = take_text(input_, part);
      if (part.number == 5) read_attribute(part, found, depth);
    });
    if (found.outputs.empty()) return;
    if (found.op == "Constant" && found.constant) add(found.outputs[0], *found.constant);
    if (found.op == "Identity" || found.op == "DequantizeLinear" || found.op == "MatMulNBits" ||
        found.op.starts_with("QLinear"))
      nodes_.push_back(std::move(found));
  }

  void note_codes(std::string const& name, stated_codes stated) {
    auto const codes = tensors_.find(name);
    if (codes == tensors_.end() || !tensors_.contains(stated.scale)) return;
    stored_tensor const& stored = codes->second;
    if (stated.dims.empty()) stated.dims = stored.nibble_dims.value_or(stored.content.dims);
    if (stored.nibble_dims) stated.bits = 4;
    stated.is_signed = stored.is_signed;
    index_.codes.try_emplace(name, std::move(stated));
  }

  void note_use(node const& one) {
    auto const count = [&](char const* name, std::int64_t otherwise) {
      return static_cast<std::uint64_t>(one.number(name, otherwise));
    };
    if (one.op == "DequantizeLinear") {
      note_codes(one.input(0), {one.input(1), one.input(2), {}, one.number("axis", 1), count("block_size", 0)});
    } else if (one.op == "QLinearConv" || one.op == "QLinearMatMul") {
      note_codes(one.input(3), {one.input(4), one.input(5), {}, one.op == "QLinearConv" ? 0 : -1});
    } else if (one.op == "MatMulNBits" && one.input(4).empty()) {
      note_codes(one.input(1), {one.input(2),
                                one.input(3),
                                {count("N", 0), count("K", 0)},
                                -1,
                                count("block_size", 0),
                                static_cast<std::uint32_t>(count("bits", 4)),
                                false,
                                true});
    } else if (auto const original = tensors_.find(one.input(0)); one.op == "Identity" && original != tensors_.end()) {
      // torch's exporter stores equal weights once, and gives the others their names so.
      add(one.outputs[0], original->second);
    }
  }

  /// onnxruntime's dynamic quantization applies its scales further on, and names them after their codes.
  void note_codes_by_name(std::string const& name) {
    if (!name.ends_with("_quantized")) return;
    std::string const stem = name.substr(0, name.rfind('_'));
    note_codes(name, {stem + "_scale", tensors_.contains(stem + "_zero_point") ? stem + "_zero_point" : ""});
  }

  byte_cursor input_;
  std::string origin_;
  checkpoint index_;
  std::map<std::string, std::shared_ptr<input_file const>> data_files_;
  tensor_reader tensor_reader_;
  std::map<std::string, stored_tensor> tensors_;
  std::map<std::string, std::size_t> repeats_;
  /// Those that say something of a tensor.
  std::vector<node> nodes_;
};

}  // namespace

checkpoint read(location const& file, std::uint64_t size, data_opener const& open_data) {
  return model_reader{file, size, open_data}.read();
}

}  // namespace gpudiff::onnx
