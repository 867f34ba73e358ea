// The cookie also goes to other ports of this host, so a page takes the key, which only this port can read.
// The request blocks, so that the browser treats the page as the first answer, with its scripts, anchors and focus.
try {
  const request = new XMLHttpRequest();
  request.open("GET", location.href, false);
  request.setRequestHeader("X-Famulus-Key", localStorage.key_for_changes || "none");
  request.send();
  document.write(request.responseText);
} catch {
  document.write("Famulus cannot be reached.");
}
