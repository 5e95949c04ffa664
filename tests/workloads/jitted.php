<?php
function mix($n) { $s = 0; for ($i = 0; $i < $n; $i++) $s = ($s * 31 + $i) % 1000003; return $s; }
function words($n) { $a = []; for ($i = 0; $i < $n; $i++) $a["k$i"] = strlen(md5("$i")); return count($a); }
for ($end = microtime(true) + 1; microtime(true) < $end;) mix(20000) + words(500);
