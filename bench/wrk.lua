-- Makes wrk a proxy's client. Arguments: target, number of hosts, and a file to PUT.
-- With several hosts, the target holds %d and each request goes to the next one.

local function format(url)
   wrk.headers["Host"] = url:match("//([^/]+)") or wrk.headers["Host"]
   return wrk.format(nil, url)
end

function init(args)
   local url, hosts, upload = args[1], tonumber(args[2]), args[3]
   if upload then
      wrk.method = "PUT"
      wrk.body = assert(io.open(upload, "rb")):read("*a")
   end
   local requests, last = {}, 0
   for host = 1, hosts do
      requests[host] = format(url:format(host))
   end
   request = function()
      last = last % hosts + 1
      return requests[last]
   end
end

function done(summary, latency)
   local errors = summary.errors
   print(string.format(
      '{"requests": %d, "bytes": %d, "median": %d, "p99": %d, "errors": ' ..
      '{"connect": %d, "read": %d, "write": %d, "status": %d, "timeout": %d}}',
      summary.requests, summary.bytes, latency:percentile(50), latency:percentile(99),
      errors.connect, errors.read, errors.write, errors.status, errors.timeout))
end
