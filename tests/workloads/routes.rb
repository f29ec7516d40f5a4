# Ruby whose call paths are known. Usage: CASE SECONDS
module Routes
  module_function

  def spin(rounds)
    value = 1
    value = (value * 1103515245 + 12345) % 268435456 while (rounds -= 1) >= 0
  end

  def light = spin(50_000)

  def heavy
    rounds = 150_000
    spin(rounds) # the heavy line
  end

  def callback = [50_000].reverse_each { |rounds| spin(rounds) }
  def descend(depth) = depth.zero? ? spin(50_000) : descend(depth - 1)

  # Calls that are too short to outweigh their own beginnings and ends.
  def red_leaf = 1
  def blue_leaf = 2
  def red = red_leaf
  def blue = blue_leaf

  def short(rounds = 10_000)
    red + blue while (rounds -= 1) >= 0
  end

  def mixed
    light
    heavy
    Shop::Cart.new.total
    Shop::Cart.größe
    callback
    descend(100)
    short
  end

  def endless = descend(1500)
  def doze = sleep(60)
  def nap = sleep(0.02)

  def hoard
    (@kept ||= []) << "x" * (1 << 20)
    nap
  end

  def threaded = Thread.new { heavy }.join
  def fibered = Fiber.new { heavy }.resume
  def evaluated = eval("heavy")

  def main
    deadline = Time.now + Float(ARGV[1])
    send(ARGV[0]) while Time.now < deadline
  end
end

module Shop
  class Cart
    def total = Routes.spin(50_000)
    def self.größe = Routes.spin(50_000)
  end
end

Routes.main
