// The one gate for all that is stored or shared. It masks a job's secrets in every text of a stored value,
// so a new field needs no change here.
#pragma once

#include <string>
#include <utility>

#include "base/secrets.h"
#include "model/texts.h"

namespace crashbisect::inline model {

class Redactor {
 public:
  explicit Redactor(SecretMask secrets = SecretMask()) : secrets_(std::move(secrets)) {}

  // Knows the secrets of `known`, of our own variables, of the plan and of the job's sources. The plan may be
  // a stored one.
  static Redactor for_plan(Plan plan, SecretMask known = SecretMask());

  // Learns the secrets that any text of `value` shows by a name or a shape.
  template <typename T>
  void learn(T value) {
    visit_texts(value, learner());
  }

  template <typename T>
  [[nodiscard]] T redacted(T value) const {
    visit_texts(value, masker());
    return value;
  }

  // An id or a name is kept, unless it is a path or a URL.
  [[nodiscard]] std::string redacted_identifier(std::string text) const {
    visit_texts(text, masker(), {.identifier = true});
    return text;
  }

  // Masks only the values of axes. They identify points in the store, so they are masked before a run is
  // planned and stay so; a trial's request unmasks them.
  [[nodiscard]] Recipe with_masked_settings(Recipe recipe) const;
  // Puts back the secrets that trials and installers need. Throws UserError naming one that isn't known.
  [[nodiscard]] Plan restored(Plan plan) const;

  [[nodiscard]] const SecretMask& secrets() const { return secrets_; }

 private:
  TextVisitor learner();
  [[nodiscard]] TextVisitor masker() const;

  SecretMask secrets_;
};

// Stands for an edit that can't be stored because it holds a secret. Masking could make two edits equal, but
// their digests differ. The digest of a digest, and of an empty edit, is itself.
WorkloadEdit digest_of(const WorkloadEdit& edit);

}  // namespace crashbisect::inline model
