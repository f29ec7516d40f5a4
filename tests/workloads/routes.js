// JavaScript whose call paths are known. Usage: SECONDS [CASE]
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
    spin(600000); // the heavy line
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

function mixed() {
    light();
    heavy();
    pack();
    sort();
}

// Closures that are young when the collector comes, and code that it can move.
function churn() {
    const kept = [];
    for (let i = 0; i < 20; i++) {
        const red = function red() { kept.push(new Array(2000).fill(i)); light(); };
        const blue = function blue() { kept.push(new Array(2000).fill(i)); heavy(); };
        (i % 2 ? red : blue)();
    }
    gc();
}

function nap() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

const hoarded = [];

function hoard() {
    hoarded.push(Buffer.alloc(1 << 20, 1));
    nap();
}

function main(work, seconds) {
    for (const end = Date.now() + 1000 * seconds; Date.now() < end; ) work();
}

console.log("ready");
main({mixed, churn, hoard}[process.argv[3] ?? "mixed"], Number(process.argv[2]));
