// JavaScript whose call paths are known. Usage: SECONDS
"use strict";
const zlib = require("zlib");

const text = require("crypto").randomBytes(20000);
let sink = 1;

function spin(rounds) {
    for (let i = 0; i < rounds; i++) sink = (Math.imul(sink, 1103515245) + 12345) & 0xfffffff;
}

function light() {
    spin(200000);
}

function heavy() {
    spin(600000);
}

function pack() {
    sink += zlib.deflateSync(text).length;
}

function compare(a, b) {
    return a < b ? 1 : -1;
}

function sort() {
    const words = [];
    for (let i = 0; i < 2000; i++) words.push(Math.imul(i, 0x9e3779b9).toString(16));
    sink += JSON.stringify(words.sort(compare)).length;
}

function main() {
    for (const end = Date.now() + 1000 * Number(process.argv[2]); Date.now() < end; ) {
        light();
        heavy();
        pack();
        sort();
    }
}

console.log("ready");
main();
