<?php
// A page of a shop in Slim and Twig, for php -S.
require "Slim/autoload.php";
require "Twig/autoload.php";

function price($item) { return $item["cents"] * $item["count"] / 100; }

function load_cart($id)
{
    return array_map(fn($i) => ["name" => "item $i of $id", "cents" => $i * 7919 % 1000, "count" => $i % 5], range(1, 200));
}

$_SERVER["SCRIPT_NAME"] = "/shop.php"; // php -S gives the request's path
$shop = new Slim\App;
$shop->get("/cart/{id}", function ($request, $response, $path) {
    $items = load_cart($path["id"]);
    usort($items, fn($a, $b) => price($a) <=> price($b));
    $loader = new Twig\Loader\ArrayLoader(["cart" => "{% for item in items %}<li>{{ item.name }}</li>{% endfor %}"]);
    $html = (new Twig\Environment($loader, ["cache" => getcwd()]))->render("cart", ["items" => $items]);
    $response->getBody()->write(json_encode(["html" => $html]));
    return $response;
});
$shop->run();
