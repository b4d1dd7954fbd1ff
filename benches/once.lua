-- wrk script: asks once for each "FILE z/x/y" line of a list, each wrk thread taking its own part.
-- wrk -t4 -c480 -d3s -s once.lua URL -- LIST 4 '/layers/{file}/tiles/{tile}.png'
local threads = {}

function setup(thread)
  thread:set("part", #threads)
  threads[#threads + 1] = thread
end

function init(args)
  local lines = {}
  for line in io.lines(args[1]) do lines[#lines + 1] = line end
  local share = math.floor(#lines / tonumber(args[2]))
  requests, position = {}, 0
  for index = 1, share do
    local file, tile = lines[part * share + index]:match("(%S+) (%S+)")
    requests[index] = wrk.format("GET", (args[3]:gsub("{file}", file):gsub("{tile}", tile)))
  end
end

function request()
  position = position + 1
  wrapped = position > #requests
  return requests[(position - 1) % #requests + 1]
end

function done()
  for _, thread in ipairs(threads) do
    if thread:get("wrapped") then print("List used up") end
  end
end
