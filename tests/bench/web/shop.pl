# A page of a shop in Mojolicious. Usage: PORT
use Mojolicious::Lite -signatures;

sub price ($item) { $item->{cents} * $item->{count} / 100 }
sub load_cart ($id) { map { {name => "item $_ of $id", cents => $_ * 7919 % 1000, count => $_ % 5} } 1 .. 200 }

get '/cart/:id' => sub ($request) {
    my @items = sort { price($a) <=> price($b) } load_cart($request->param('id'));
    $request->render(json => {html => $request->render_to_string('cart', items => \@items)});
};
app->mode('production')->start('daemon', '-l', "http://127.0.0.1:$ARGV[0]");

__DATA__
@@ cart.html.ep
% for my $item (@$items) {
<li><%= $item->{name} %></li>
% }
