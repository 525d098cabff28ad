#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

namespace dlock::test {

/// A new authority, and one certificate from it that serves 127.0.0.1 as a server or a client.
struct Certificates {
  Certificates() {
    const auto make = [](const Words& words) {
      Words command = {"openssl", "req",     "-x509", "-nodes",   "-days",
                       "2",       "-newkey", "ec",    "-pkeyopt", "ec_paramgen_curve:P-256"};
      command.insert(command.end(), words.begin(), words.end());
      output_of(command);
    };
    make({"-subj", "/CN=authority", "-keyout", directory / "ca.key", "-out", ca});
    make({"-subj", "/CN=test", "-keyout", key, "-out", certificate, "-CA", ca, "-CAkey",
          directory / "ca.key", "-addext", "subjectAltName=IP:127.0.0.1", "-addext",
          "basicConstraints=CA:FALSE"});
  }

  TempDir directory;
  std::string ca = directory / "ca.pem";
  std::string certificate = directory / "certificate.pem";
  std::string key = directory / "key.pem";
};

}  // namespace dlock::test
