/* libcurl's default file of certificates is normally fixed when it is built. Here it is a variable. */
extern char boxcar_certificates[];
#define CURL_CA_BUNDLE boxcar_certificates
