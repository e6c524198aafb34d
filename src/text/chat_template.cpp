#include "text/chat_template.h"

#include <cstdint>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/mapped_file.h"
#include "text/jinja/template.h"
#include "text/tokenizer_settings.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

jinja::Value to_value(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) {
    jinja::Values items;
    for (const Json& item : json) items.push_back(to_value(item));
    return items;
  }
  if (json.is_object()) {
    jinja::Dict dict;
    for (const auto& [key, item] : json.items()) dict.set(key, to_value(item));
    return dict;
  }
  return jinja::None{};
}

/// The template called `name`. Files of templates hide all those in tokenizer_config.json.
std::optional<jinja::Template> find_template(const fs::path& folder, const Field& config,
                                             const std::string& name) {
  const fs::path main_file = "chat_template.jinja";
  const fs::path file = name == "default" ? main_file.string()
                                          : fmt::format("additional_chat_templates/{}.jinja", name);
  // A refusal may reach a client, so it names the file without the folder.
  if (is_present(folder / file)) return jinja::Template(MappedFile(folder / file).text(), file);
  const Field saved = config["chat_template"];
  if (is_present(folder / main_file) || saved.is_null()) return {};

  if (!saved.is_array()) {
    if (name != "default") return {};
    return jinja::Template(saved.text(), "chat_template");
  }
  for (const Field& entry : saved.items()) {
    const std::string source = entry["template"].text();
    if (entry["name"].text() == name) return jinja::Template(source, "chat_template." + name);
  }
  if (name == "default") saved.reject("no chat template is named 'default'");
  return {};
}

}  // namespace

struct ChatTemplate::Parts {
  jinja::Template standard;
  std::optional<jinja::Template> with_tools;
  jinja::Namespace defaults;
};

std::optional<ChatTemplate> ChatTemplate::load(const fs::path& folder) try {
  const TokenizerSettings settings = read_tokenizer_settings(folder);
  auto standard = find_template(folder, settings.config, "default");
  if (!standard) return std::nullopt;

  jinja::Namespace defaults{{"tools", jinja::None{}}, {"documents", jinja::None{}}};
  for (const auto& [name, token] : settings.named_tokens) {
    if (!token.is_null()) defaults[name] = (token.is_object() ? token["content"] : token).text();
  }
  ChatTemplate result;
  result.parts_ = std::make_shared<const Parts>(
      Parts{std::move(*standard), find_template(folder, settings.config, "tool_use"),
            std::move(defaults)});
  return result;
} catch (const InputError& error) {
  refuse(
      "{}\nA template saved as chat_template.jinja in the model's folder replaces the model's own.",
      error.what());
}

std::string ChatTemplate::render(const Json& messages, bool add_generation_prompt,
                                 const Json& variables) const {
  if (!variables.is_object() && !variables.is_null()) {
    refuse("the variables of a chat template must be an object, not {}", variables.type_name());
  }
  jinja::Namespace all{{"messages", to_value(messages)},
                       {"add_generation_prompt", add_generation_prompt}};
  for (const auto& [name, value] : variables.items()) {
    if (!all.emplace(name, to_value(value)).second) {
      refuse("'{}' cannot be set among the variables of a chat template; remove it", name);
    }
  }
  all.insert(parts_->defaults.begin(), parts_->defaults.end());
  const bool use_tools = parts_->with_tools && !all["tools"].is<jinja::None>();
  return (use_tools ? *parts_->with_tools : parts_->standard).render(all);
}

}  // namespace assay
