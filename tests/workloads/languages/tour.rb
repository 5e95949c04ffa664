# Spins in many kinds of call. Before each, prints its own traceback as JSON: [name, line], leaf first.
# usage: ruby tour.rb SECONDS_FOR_EACH
require 'json'

def here
  callers = caller_locations.select { |place| place.path == __FILE__ }
  $stdout.syswrite("#{JSON.generate(callers.map { |place| [place.label, place.lineno] })}\n")
  stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + Float(ARGV[0])
  while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
    i = 0
    i += 1 while i < 1000
  end
  0
end

module Trade
  class Shop
    def initialize
      here
    end

    def self.open
      new
    end

    def größe
      [1].each do
        [2].map do
          here
        end
      end
    end

    define_method(:made) { here }
    here
  end
end

def descend(depth)
  depth.zero? ? here : descend(depth - 1)
end

def in_fiber
  fiber = Fiber.new do
    Fiber.yield
    descend(1)
  end
  2.times { fiber.resume }
end

def in_threads
  ['a name longer than the kernel keeps', 'second'].each_with_index.map do |name, depth|
    Thread.new do
      Thread.current.name = name
      descend(depth)
    end
  end.each(&:join)
end

def in_child
  Process.wait(fork { here })
end

Trade::Shop.open.größe
Trade::Shop.allocate.made
descend(300)
in_fiber
in_child
in_threads
