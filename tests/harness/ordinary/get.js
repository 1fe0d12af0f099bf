// Usage: get.js URL...  Fetches the URLs at once with Node's http and https, and prints each body.
'use strict';

for (const url of process.argv.slice(2)) {
  require(url.split(':')[0]).get(url, (response) => {
    require('stream/consumers').text(response).then(console.log);
  });
}
