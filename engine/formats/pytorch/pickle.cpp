#include "engine/formats/pytorch/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <map>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

using Kind = Pickled::Kind;

// A whole ResNet-152 detector takes under 200,000 steps; the rest is for logs saved beside it.
constexpr size_t kMaxSteps = 5'000'000;
constexpr size_t kMaxName = 1000;

// clang-format off
enum Opcode : uint8_t {
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kDup = '2', kProto = 0x80, kFrame = 0x95,
  kNone = 'N', kTrue = 0x88, kFalse = 0x89, kFloat = 'G',
  kInt1 = 'K', kInt2 = 'M', kInt4 = 'J', kLong1 = 0x8a, kLong4 = 0x8b, kTextInt = 'I',
  kUnicode1 = 0x8c, kUnicode4 = 'X', kUnicode8 = 0x8d, kOldString1 = 'U', kOldString4 = 'T',
  kBytes1 = 'C', kBytes4 = 'B', kBytes8 = 0x8e, kByteArray8 = 0x96,
  kEmptyList = ']', kList = 'l', kAppend = 'a', kAppends = 'e',
  kEmptyTuple = ')', kTuple = 't', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kEmptyDict = '}', kDict = 'd', kSetItem = 's', kSetItems = 'u',
  kGet1 = 'h', kGet4 = 'j', kPut1 = 'q', kPut4 = 'r', kMemoize = 0x94,
  kGlobal = 'c', kStackGlobal = 0x93, kExtension1 = 0x82, kExtension2 = 0x83, kExtension4 = 0x84,
  kReduce = 'R', kNewObject = 0x81, kNewObjectKeywords = 0x92, kOldObject = 'o', kBuild = 'b',
  kPersistentId = 'Q',
};
// clang-format on

[[noreturn]] void damaged(std::string_view how) {
  fail(Code::kInvalidArgument, "its pickle is damaged (", how, "); copy or download it again");
}

class Input {
 public:
  explicit Input(std::streambuf& bytes) : bytes_(bytes) {}

  uint8_t byte() {
    const int value = bytes_.sbumpc();
    if (value == std::streambuf::traits_type::eof()) damaged("cut off");
    return static_cast<uint8_t>(value);
  }

  uint64_t little_endian(int width) {
    uint64_t value = 0;
    for (int i = 0; i < width; ++i) value |= uint64_t{byte()} << (8U * i);
    return value;
  }

  /// Text that its length precedes. It grows as it arrives, so a false length claims no memory.
  std::string counted(int length_width) {
    const uint64_t length = little_endian(length_width);
    std::string text;
    while (text.size() < length) {
      const size_t count = std::min<uint64_t>(length - text.size(), size_t{1} << 16U);
      charge(count);
      text.resize(text.size() + count);
      const auto wanted = static_cast<std::streamsize>(count);
      if (bytes_.sgetn(&text[text.size() - count], wanted) != wanted) damaged("cut off");
    }
    return text;
  }

  std::string line() {
    std::string text;
    for (uint8_t next = byte(); next != '\n'; next = byte()) {
      if (text.size() == kMaxName) damaged("a name has no end");
      text += static_cast<char>(next);
    }
    charge(text.size());
    return text;
  }

  void charge(size_t text_bytes) {
    text_bytes_ += text_bytes;
    if (text_bytes_ > kMaxPickleBytes) {
      fail(Code::kTooLarge, "it holds over ", format_bytes(kMaxPickleBytes),
           " of Python objects; save the model's state_dict() on its own");
    }
  }

 private:
  std::streambuf& bytes_;
  size_t text_bytes_ = 0;
};

/// Python's unpickling machine, which records each call instead of making it.
class Machine {
 public:
  Machine(std::streambuf& input, std::deque<Pickled>& objects) : input_(input), objects_(objects) {}

  const Pickled* run() {
    for (size_t steps = 0; steps < kMaxSteps; ++steps) {
      const uint8_t opcode = input_.byte();
      if (opcode == kStop) return pop();
      step(opcode);
    }
    fail(Code::kTooLarge, "it holds over ", kMaxSteps,
         " Python objects; save the model's state_dict() on its own");
  }

 private:
  void step(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case kProto: if (input_.byte() > 5) damaged("unknown protocol"); break;
      case kFrame: input_.little_endian(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kPop: pop(); break;
      case kPopMark: take(marked()); break;
      case kDup: stack_.push_back(&top()); break;

      case kNone: push(Kind::kNone); break;
      case kTrue: case kFalse: push(Kind::kBool).integer = opcode == kTrue ? 1 : 0; break;
      case kInt1: push_int(static_cast<int64_t>(input_.little_endian(1))); break;
      case kInt2: push_int(static_cast<int64_t>(input_.little_endian(2))); break;
      case kInt4: push_int(static_cast<int32_t>(input_.little_endian(4))); break;
      case kLong1: push_long(input_.counted(1)); break;
      case kLong4: push_long(input_.counted(4)); break;
      case kTextInt: push_decimal(input_.line()); break;
      case kFloat: push_float(input_.little_endian(8)); break;

      case kUnicode1: case kOldString1: push_text(Kind::kString, 1); break;
      case kUnicode4: case kOldString4: push_text(Kind::kString, 4); break;
      case kUnicode8: push_text(Kind::kString, 8); break;
      case kBytes1: push_text(Kind::kBytes, 1); break;
      case kBytes4: push_text(Kind::kBytes, 4); break;
      case kBytes8: case kByteArray8: push_text(Kind::kBytes, 8); break;

      case kEmptyList: case kEmptyTuple: case kEmptySet: push_sequence(0); break;
      case kTuple1: case kTuple2: case kTuple3: push_sequence(opcode - kTuple1 + 1); break;
      case kList: case kTuple: case kFrozenSet: push_sequence(marked()); break;
      case kEmptyDict: push_dict(0); break;
      case kDict: push_dict(marked()); break;
      case kAppend: extend(1, false); break;
      case kAppends: case kAddItems: extend(marked(), false); break;
      case kSetItem: extend(2, true); break;
      case kSetItems: extend(marked(), true); break;

      case kPut1: memo_[input_.little_endian(1)] = &top(); break;
      case kPut4: memo_[input_.little_endian(4)] = &top(); break;
      case kMemoize: memo_.emplace(memo_.size(), &top()); break;
      case kGet1: recall(input_.little_endian(1)); break;
      case kGet4: recall(input_.little_endian(4)); break;

      case kGlobal: push_global(); break;
      case kStackGlobal: push_global(take(2)); break;
      case kExtension1: case kExtension2: case kExtension4:
        input_.little_endian(1 << (opcode - kExtension1));
        push(Kind::kGlobal);
        break;
      case kReduce: case kNewObject: push_object(take(2)); break;
      case kNewObjectKeywords: push_object(take(3)); break;
      case kOldObject: take(marked()); push(Kind::kObject); break;
      case kBuild: build(); break;
      case kPersistentId: push_persistent(); break;
      default: damaged(cat("unknown opcode ", int{opcode}));
    }
    // clang-format on
  }

  size_t above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  /// Drops the last mark, and counts what was pushed since.
  size_t marked() {
    if (marks_.empty()) damaged("a mark is missing");
    const size_t count = above_mark();
    marks_.pop_back();
    return count;
  }

  Pickled& top() {
    if (above_mark() == 0) damaged("a value is missing");
    return *stack_.back();
  }

  const Pickled* pop() {
    const Pickled* last = &top();
    stack_.pop_back();
    return last;
  }

  std::vector<const Pickled*> take(size_t count) {
    if (above_mark() < count) damaged("a value is missing");
    std::vector<const Pickled*> taken(stack_.end() - static_cast<long>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }

  Pickled& push(Kind kind) {
    objects_.push_back({kind});
    stack_.push_back(&objects_.back());
    return objects_.back();
  }

  void push_int(int64_t value) { push(Kind::kInt).integer = value; }

  void push_long(const std::string& bytes) {
    if (bytes.size() > 8) {
      push(Kind::kFloat).real = std::numeric_limits<double>::quiet_NaN();
      return;
    }
    uint64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? ~uint64_t{0} : 0;
    for (size_t i = bytes.size(); i-- > 0;) value = value << 8U | static_cast<uint8_t>(bytes[i]);
    push_int(static_cast<int64_t>(value));
  }

  void push_decimal(const std::string& text) {
    int64_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
      damaged("a number has no digits");
    }
    push_int(value);
  }

  void push_float(uint64_t big_endian) {
    push(Kind::kFloat).real = std::bit_cast<double>(__builtin_bswap64(big_endian));
  }

  void push_text(Kind kind, int length_width) { push(kind).text = input_.counted(length_width); }

  void push_sequence(size_t count) {
    std::vector<const Pickled*> items = take(count);
    push(Kind::kSequence).items = std::move(items);
  }

  void push_dict(size_t count) {
    if (count % 2 != 0) damaged("a key has no value");
    push_sequence(count);
    top().kind = Kind::kDict;
    top().keyed = true;
  }

  void extend(size_t count, bool keyed) {
    const std::vector<const Pickled*> items = take(count);
    Pickled& target = top();
    if (target.kind == Kind::kObject && target.items.empty()) target.keyed = keyed;
    if (keyed && count % 2 != 0) damaged("a key has no value");
    if (target.kind != Kind::kObject && target.kind != (keyed ? Kind::kDict : Kind::kSequence)) {
      damaged("items are added to something that has none");
    }
    if (target.keyed == keyed) target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void recall(uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) damaged("it refers to a value that it lacks");
    stack_.push_back(found->second);
  }

  void push_global() {
    const std::string module = input_.line();
    push(Kind::kGlobal).text = module + '.' + input_.line();
  }

  void push_global(const std::vector<const Pickled*>& parts) {
    const size_t length = parts[0]->text.size() + parts[1]->text.size();
    if (length > 2 * kMaxName) damaged("a name has no end");
    input_.charge(length);
    push(Kind::kGlobal).text = parts[0]->text + '.' + parts[1]->text;
  }

  void push_object(const std::vector<const Pickled*>& call) {
    Pickled& object = push(Kind::kObject);
    object.callee = call[0];
    object.arguments = call[1];
    // torch.compile's wrapper is pickled as a call on its module, and then stands for that module.
    if (const Pickled& module = object.argument(0);
        object.class_path() == "torch._dynamo.eval_frame.OptimizedModule" &&
        module.state != nullptr) {
      object.callee = module.callee;
      object.arguments = module.arguments;
      object.state = module.state;
      return;
    }
    if (object.class_path() != "collections.OrderedDict") return;
    // Python 2 gives it its entries as a list of pairs, where Python 3 sets them afterwards.
    const std::vector<const Pickled*>& pairs = object.argument(0).items;
    input_.charge(pairs.size() * sizeof(Pickled));
    object.keyed = true;
    for (const Pickled* pair : pairs) {
      if (pair->items.size() != 2) damaged("a key has no value");
      object.items.insert(object.items.end(), pair->items.begin(), pair->items.end());
    }
  }

  void build() {
    const Pickled* state = pop();
    top().state = state;
  }

  void push_persistent() {
    const Pickled* id = pop();
    push(Kind::kPersistent).arguments = id;
  }

  Input input_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Pickled*> memo_;  // Not hashed: the file chooses the keys.
};

}  // namespace

Pickle::Pickle(std::streambuf& input) : root_(Machine(input, objects_).run()) {}

}  // namespace boxcar
