// The page's request, as other clients would make it. A name may hold any character, and what is
// copied must still do only this.

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const python = JSON.stringify;
const KEY = '-H "Authorization: Bearer $BOXCAR_API_KEY"';
const words = (...all) => all.filter(Boolean).join(" ");
const ifTiled = (tile, before) => (tile === null ? "" : `${before}${tile}`);

export const detectPath = (model, threshold, tile) =>
  `v1/models/${encodeURIComponent(model)}/detect?threshold=${threshold}${ifTiled(tile, "&tile=")}`;

function curl({ model, threshold, tile, file, tls, hasKey }) {
  const url = new URL(detectPath(model, threshold, tile), location.href);
  const start = words(
    "curl", tls !== "off" && "--cacert ca.pem", tls === "mutual" && "--cert client.pem --key client.key",
    hasKey && KEY, "--data-binary", shell(`@./${file}`));
  return `${start} \\\n  ${shell(url.href)}`;
}

function grpcurl({ model, threshold, tile, file, tls, hasKey, address }) {
  const fields = `{"model": ${JSON.stringify(model)}, "threshold": ${threshold}${ifTiled(tile, ', "tile": ')}, "image": "`;
  const call = words(
    "grpcurl", tls === "off" ? "-plaintext" : "-cacert ca.pem",
    tls === "mutual" && "-cert client.pem -key client.key", hasKey && KEY,
    "-d @", shell(address), "boxcar.v1.Detector/Detect");
  return `{ printf %s ${shell(fields)}; base64 < ${shell(file)} | tr -d '\\n'; echo '"}'; } |\n  ${call}`;
}

function client({ model, threshold, tile, file, tls, hasKey, address }) {
  const files = tls === "mutual" ? ', cert="client.pem", key="client.key"' : "";
  const options = [
    python(address), tls !== "off" && `tls=boxcar.Tls(ca="ca.pem"${files})`,
    hasKey && 'api_key=os.environ["BOXCAR_API_KEY"]'].filter(Boolean).join(", ");
  return `${hasKey ? "import os\n" : ""}import boxcar

client = boxcar.Client(${options})
found = client.detect(${python(file)}, model=${python(model)}, threshold=${threshold}${ifTiled(tile, ", tile=")})
print(found.labels, found.scores, found.boxes)`;
}

export const CALLS = { curl, grpcurl, Python: client };
