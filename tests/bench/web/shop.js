// A page of a shop in Express. Usage: PORT
"use strict";
const express = require("express");

const price = (item) => (item.cents * item.count) / 100;

function loadCart(id) {
    return Array.from({length: 200}, (_, i) => ({name: `item ${i} of ${id}`, cents: (i * 7919) % 1000, count: i % 5}));
}

function renderCart(items) {
    return items.map((item) => `<li>${item.name.replace(/[<&]/g, "_")}: ${price(item).toFixed(2)}</li>`).join("");
}

const shop = express();
shop.get("/cart/:id", async (request, response) => {
    const items = await loadCart(request.params.id);
    response.json({html: renderCart(items.sort((a, b) => price(a) - price(b)))});
});
shop.listen(Number(process.argv[2]), "127.0.0.1");
