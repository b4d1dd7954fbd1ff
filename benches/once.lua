-- wrk script: asks once for each "FILE z/x/y" line of a list, each wrk thread taking its own part.
-- wrk -t4 -c480 -d3s -s once.lua URL -- LIST 4 '/layers/{file}/tiles/{tile}.png'
-- With a fourth argument, each thread says when it starts and when it has asked for all, and then stops.
local threads = {}

function setup(thread)
  thread:set("part", #threads)
  threads[#threads + 1] = thread
end

function init(args)
  local lines = {}
  for line in io.lines(args[1]) do lines[#lines + 1] = line end
  local share = math.floor(#lines / tonumber(args[2]))
  requests, position, stops = {}, 0, args[4] ~= nil
  for index = 1, share do
    local file, tile = lines[part * share + index]:match("(%S+) (%S+)")
    requests[index] = wrk.format("GET", (args[3]:gsub("{file}", file):gsub("{tile}", tile)))
  end
end

function request()
  position = position + 1
  wrapped = position > #requests and not stops
  if stops and (position == 2 or position == #requests + 1) then
    io.write(position == 2 and "started\n" or "finished\n")
    io.flush()
    if position > #requests then wrk.thread:stop() end
  end
  return requests[(position - 1) % #requests + 1]
end

function done()
  for _, thread in ipairs(threads) do
    if thread:get("wrapped") then print("List used up") end
  end
end
