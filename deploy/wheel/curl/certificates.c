/* Finds the system's trusted certificates, which each distribution keeps in a place of its own. */
#include <stdio.h>
#include <unistd.h>

/* Debian's, Ubuntu's and Arch's. An error names this one if there is none at all. */
char boxcar_certificates[64] = "/etc/ssl/certs/ca-certificates.crt";

__attribute__((constructor)) static void find_certificates(void) {
  static const char* const others[] = {
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora and Red Hat */
      "/etc/pki/tls/certs/ca-bundle.crt",                  /* Amazon Linux */
      "/etc/ssl/ca-bundle.pem",                            /* SUSE */
      "/etc/ssl/cert.pem",
  };
  size_t i;
  if (access(boxcar_certificates, R_OK) == 0) return;
  for (i = 0; i < sizeof(others) / sizeof(others[0]); ++i) {
    if (access(others[i], R_OK) == 0) {
      snprintf(boxcar_certificates, sizeof(boxcar_certificates), "%s", others[i]);
      return;
    }
  }
}
