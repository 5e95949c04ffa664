<?php
// Spins in many kinds of call. Before each, prints its own traceback as JSON: [name, line], leaf first.
// usage: php tour.php SECONDS_FOR_EACH
namespace Trade;

function cpu_seconds() {
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_utime.tv_usec'] / 1e6;
}

function here() {
    // An entry has the function that was called, and the line in its caller.
    $calls = debug_backtrace();
    $callers = [];
    foreach ($calls as $index => $call) {
        if (!isset($call['line'])) continue;
        $own = $calls[$index + 1] ?? ['function' => '{main}'];
        $callers[] = [(isset($own['class']) ? "{$own['class']}::" : '') . $own['function'], $call['line']];
    }
    echo json_encode($callers), "\n";
    for ($end = cpu_seconds() + $GLOBALS['argv'][1]; cpu_seconds() < $end;) {
        for ($i = 0, $x = 1; $i < 10000; $i++) $x = ($x * 31 ^ $i) & 0xffffff;
    }
    return 0;
}

class Shop {
    public function __construct() {
        here();
    }

    public static function open() {
        return new Shop();
    }

    public function größe() {
        return array_map(function ($item) {
            return $item + here();
        }, [1]);
    }
}

function numbers() {
    yield here();
}

function delegate() {
    yield from numbers();
}

function relay() {
    yield from delegate();
}

function descend($depth) {
    return $depth ? descend($depth - 1) + 1 : here();
}

function in_fiber() {
    $fiber = new \Fiber(function () {
        \Fiber::suspend();
        descend(1);
    });
    $fiber->start();
    $fiber->resume();
}

Shop::open()->größe();
foreach (relay() as $number);
descend(300);
in_fiber();
