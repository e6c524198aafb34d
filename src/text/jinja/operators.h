#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace assay::jinja {

/// One of + - * / // % ~.
Value apply_arithmetic(std::string_view symbol, const Value& left, const Value& right);

/// One of == != < <= > >= in, or "not in".
bool apply_comparison(std::string_view symbol, const Value& left, const Value& right);

/// `subject.name`, which prefers a Python method to an item of that name.
Value get_attribute(const Value& subject, const Value& name);

/// `subject[key]`, which prefers the item.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:step]`; a part left out is none.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace assay::jinja
