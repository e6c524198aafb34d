#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace assay {

/// Where the hub and its cache are, and how to reach them.
struct HubSettings {
  /// Reads the variables that huggingface_hub reads. An empty one counts as unset.
  static HubSettings from_environment();

  std::filesystem::path cache;
  std::string endpoint;  ///< Without a final slash.
  std::string token;     ///< Secret: it appears in no message.
  bool offline = false;
  std::string ca_file;  ///< When empty, libcurl's own.
  std::string ca_folder;
  std::chrono::seconds stall_timeout{30};
  std::chrono::milliseconds first_retry_delay{500};
};

/// Where the environment says that trusted certificates are; empty if it does not.
std::string certificates_file();
std::string certificates_folder();

}  // namespace assay
