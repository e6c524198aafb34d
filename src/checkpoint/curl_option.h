#pragma once

#include <curl/curl.h>

#include <string>

#include "base/error.h"

namespace assay {

template <class Value>
void set_option(CURL* curl, CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK) {
    fail("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(code));
  }
}

/// An empty path leaves libcurl's own.
inline void set_certificates(CURL* curl, const std::string& file, const std::string& folder) {
  if (!file.empty()) set_option(curl, CURLOPT_CAINFO, file.c_str());
  if (!folder.empty()) set_option(curl, CURLOPT_CAPATH, folder.c_str());
}

}  // namespace assay
