// Usage: fetch.js URL...  Fetches the URLs at once, and prints each body. For Node and for Deno.
'use strict';

for (const url of process.argv.slice(2)) {
  fetch(url).then((response) => response.text()).then(console.log);
}
