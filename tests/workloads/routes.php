<?php
// PHP whose call paths are known. Usage: CASE SECONDS

namespace Shop {
    class Cart
    {
        public function total() { return \spin(100000); }
        public static function größe() { return \spin(100000); }
    }
}

namespace {
    function spin($rounds)
    {
        for ($value = 1, $i = 0; $i < $rounds; $i++)
            $value = ($value * 1103515245 + 12345) % 268435456;
        return $GLOBALS["sink"] = $value;
    }

    function light() { return spin(100000); }

    function heavy()
    {
        $rounds = 300000;
        return spin($rounds); // the heavy line
    }

    function callback() { return array_map(function ($rounds) { return spin($rounds); }, [100000]); }
    function produce() { yield spin(100000); }
    function generated() { foreach (produce() as $value); }
    function in_fiber() { spin(100000); }
    function fibered() { (new Fiber("in_fiber"))->start(); }
    function evaluated() { return eval("return spin(100000);"); }
    function descend($depth) { return $depth ? descend($depth - 1) : spin(100000); }

    // Calls that are too short to outweigh their own beginnings and ends.
    function red_leaf($i) { return $i + 1; }
    function blue_leaf($i) { return $i + 2; }
    function red($i) { return red_leaf($i); }
    function blue($i) { return blue_leaf($i); }
    function short() { for ($i = 0; $i < 10000; $i++) red($i) + blue($i); }

    function mixed()
    {
        light();
        heavy();
        (new Shop\Cart)->total();
        Shop\Cart::größe();
        callback();
        generated();
        fibered();
        evaluated();
        descend(100);
        short();
    }

    function endless() { descend(1500); }
    function doze() { sleep(60); }
    function nap() { usleep(20000); }
    function hoard() { $GLOBALS["kept"][] = str_repeat("x", 1 << 20); nap(); }

    function main($case, $seconds)
    {
        for ($end = microtime(true) + $seconds; microtime(true) < $end;)
            $case();
    }

    main(...array_slice($argv ?? [0, $_GET["case"], $_GET["seconds"]], 1));
}
