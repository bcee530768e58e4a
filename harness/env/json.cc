#include "env/json.h"

#include <nlohmann/json.hpp>

namespace crashbisect::env {
namespace {

const nlohmann::json& json_at(const std::shared_ptr<const void>& node) {
  static const nlohmann::json nothing;
  return node ? *static_cast<const nlohmann::json*>(node.get()) : nothing;
}

}  // namespace

JsonView JsonView::parse(std::string_view text) {
  JsonView view;
  view.node_ = std::make_shared<nlohmann::json>(nlohmann::json::parse(text, nullptr, false));
  return view;
}

JsonView JsonView::operator[](const std::string& key) const {
  JsonView view;
  if (has(key)) view.node_ = std::shared_ptr<const void>(node_, &json_at(node_).at(key));
  return view;
}

bool JsonView::has(const std::string& key) const { return json_at(node_).contains(key); }

std::vector<std::string> JsonView::keys() const {
  std::vector<std::string> keys;
  const auto& json = json_at(node_);
  for (auto item = json.begin(); json.is_object() && item != json.end(); ++item) keys.push_back(item.key());
  return keys;
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> views;
  if (!json_at(node_).is_array()) return views;
  for (const auto& item : json_at(node_))
    views.emplace_back().node_ = std::shared_ptr<const void>(node_, &item);
  return views;
}

std::vector<std::string> JsonView::texts() const {
  std::vector<std::string> texts;
  for (const auto& item : items()) texts.push_back(item.text());
  return texts;
}

std::string JsonView::text() const {
  return json_at(node_).is_string() ? json_at(node_).get<std::string>() : "";
}

double JsonView::number() const { return json_at(node_).is_number() ? json_at(node_).get<double>() : 0; }

bool JsonView::is_true() const { return json_at(node_).is_boolean() && json_at(node_).get<bool>(); }

}  // namespace crashbisect::env
