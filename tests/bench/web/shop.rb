# A page of a shop in Sinatra, served by Puma. Usage: PORT
require "erb"
require "json"
require "sinatra/base"

class Shop < Sinatra::Base
  Item = Struct.new(:name, :cents, :count) { def price = cents * count / 100.0 }

  def load_cart(id) = Array.new(200) { |i| Item.new("item #{i} of #{id}", i * 7919 % 1000, i % 5) }

  template(:cart) { "<% items.each do |item| %><li><%= ERB::Util.h(item.name) %>: <%= item.price %></li><% end %>" }
  get("/cart/:id") { JSON.generate(html: erb(:cart, locals: {items: load_cart(params[:id]).sort_by(&:price)})) }
  run!(bind: "127.0.0.1", port: ARGV[0], server: "puma", environment: :production, quiet: true)
end
