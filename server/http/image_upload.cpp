#include "server/http/image_upload.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/base/ascii.h"
#include "server/http/form_key.h"
#include "server/http/multipart.h"

namespace boxcar {
namespace {

// More than these would hold up the network's thread for about a millisecond.
constexpr size_t kQuickFormBytes = size_t{2} << 20U;
constexpr size_t kQuickJsonBytes = size_t{32} << 10U;
constexpr size_t kLongestField = size_t{16} << 10U;

bool is_image(const FormPart& part) {
  if (part.name == kKeyField) return false;
  return part.has_filename || part.name == "image" || part.name == "file" || part.name == "data" ||
         part.name == "body";
}

/// It is what `curl -F image=photo.jpg` sends.
bool is_a_files_name(const FormPart& part) {
  return !part.has_filename && part.content.size() < PATH_MAX && is_visible_ascii(part.content);
}

/// One request, from its head to the pipeline.
struct Upload {
  enum class Kind { kBare, kForm, kJson };

  void read_head(const Match& match) {
    model_name = find_model()->name;
    content_type = match.head.header("content-type");
    const std::string type = media_type(content_type);
    if (type == "multipart/form-data") {
      kind = Kind::kForm;
      check_body_is_not_compressed(match.head);
      const FormReader checks_the_boundary(content_type, "");
    } else {
      require(!dialect.needs_form, "send a form with the field 'image': curl -F image=@photo.jpg");
      if (dialect.read_json != nullptr && type == "application/json") kind = Kind::kJson;
      check_body_is_bare(match.head);
    }
    parameters.add_query(match.query);
    if (kind == Kind::kBare) parameters.request();  // No more will come, so they must be whole.
  }

  size_t max_body() const {
    const size_t image = pipeline.options().max_image_bytes;
    if (kind == Kind::kBare) return image;
    // Base64 has four characters for three bytes.
    return image + (kind == Kind::kJson ? image / 3 : 0) + kFormSlackBytes;
  }

  /// Whether it is quick to read. curl's -d calls its JSON something else, so the bytes settle
  /// that.
  bool look_at(std::string_view body) {
    if (kind == Kind::kBare && dialect.read_json != nullptr && body.starts_with('{') &&
        !parameters.request().pixels) {
      kind = Kind::kJson;
    }
    return kind == Kind::kBare ||
           body.size() <= (kind == Kind::kForm ? kQuickFormBytes : kQuickJsonBytes);
  }

  /// Returns the image, in the body's own memory.
  std::string read_form(std::string body) {
    std::optional<std::string_view> image;
    FormReader form(content_type, body);
    while (const std::optional<FormPart> part = form.next()) {
      if (part->content.empty()) continue;  // A browser sends the inputs that were left blank.
      if (is_image(*part)) {
        require(!image, "the form has several files. Send one image in each request");
        require(!is_a_files_name(*part), "the form's field ", quote(part->name),
                " has text, and no file. With curl, mind the @: -F image=@photo.jpg");
        image = part->content;
        continue;
      }
      require(part->content.size() <= kLongestField, "the form's field ", quote(part->name),
              " has over ", format_bytes(kLongestField), ". If it is the image, name it 'image'");
      dialect.read_field(part->name, part->content, parameters);
    }
    if (!image) {
      fail(Code::kInvalidArgument,
           "the form has no file, or an empty one. Send one: curl -F image=@photo.jpg");
    }
    const size_t start = image->data() - body.data();
    body.resize(start + image->size());
    body.erase(0, start);
    return body;
  }

  void submit(std::string body, const Caller& caller, const Pending::Done& done) {
    Request request;
    const auto error = error_of([&] {
      if (caller.cancelled.stop_requested()) fail(Code::kCancelled, "the request was cancelled");
      if (kind == Kind::kForm) body = read_form(std::move(body));
      if (kind == Kind::kJson) body = dialect.read_json(body, parameters);
      request = parameters.request();
      request.image = std::move(body);
      request.pinned = find_model();
      if (dialect.complete != nullptr) dialect.complete(request.options, request.pinned->info());
    });
    if (error) return done(refuse(*error));
    request.belongs_to(caller);
    pipeline.submit(std::move(request), [done, write = dialect.write](const Reply& reply) {
      done(reply.error ? error_response(*reply.error) : json_response(write(reply)));
    });
  }

  /// The answer, which the metrics and the log get too.
  HttpResponse refuse(const Error& reason) const {
    Request refused{.call = call};
    if (!model_name.empty()) error_of([&] { refused.pinned = pipeline.find_model(model_name); });
    pipeline.refuse(refused, reason);
    return error_response(reason);
  }

  Pipeline& pipeline;
  ImageDialect dialect;
  /// Asked again after the upload, so that a slow one keeps no replaced version in memory.
  std::function<ModelHandle()> find_model;
  std::shared_ptr<const CallRecord> call;
  std::string model_name;
  std::string content_type;
  Kind kind = Kind::kBare;
  DetectParameters parameters;
};

}  // namespace

Routed upload_image(Pipeline& pipeline, SideThread& side_thread, const Match& match,
                    const ImageDialect& dialect, std::function<ModelHandle()> find_model) {
  const auto upload =
      std::make_shared<Upload>(Upload{pipeline, dialect, std::move(find_model), match.call});
  if (const auto error = error_of([&] { upload->read_head(match); })) return upload->refuse(*error);

  const auto run = [upload, &side_thread](Body body, const Caller& caller,
                                          const Pending::Done& done) {
    if (upload->look_at(body.bytes)) return upload->submit(std::move(body.bytes), caller, done);
    side_thread.post([upload, body = std::move(body), caller, done]() mutable {
      upload->submit(std::move(body.bytes), caller, done);
    });
  };
  return Pending{run, upload->max_body(), kLargeImageCure, true,
                 [upload](const Error& reason) { return upload->refuse(reason); }};
}

void read_option_field(std::string_view name, std::string_view value,
                       DetectParameters& parameters) {
  if (find_request_option(name) != nullptr) parameters.add(name, value);
}

void assume_boxes_over(float threshold, RequestOptions& options, const DetectorInfo& model) {
  options.masks = MaskFormat::kNone;
  if (!options.threshold) options.threshold = std::max(threshold, model.score_floor);
}

int64_t whole_pixel(float coordinate) {
  constexpr float kFarthest = 1e9F;
  if (std::isnan(coordinate)) return 0;
  return static_cast<int64_t>(std::clamp(coordinate, -kFarthest, kFarthest));
}

}  // namespace boxcar
