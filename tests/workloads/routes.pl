# Perl whose call paths are known. Usage: CASE SECONDS
use strict;
use warnings;
no warnings 'recursion';
use utf8;
use List::Util 'first';

sub spin {
    my ($rounds, $value) = (@_, 1);
    $value = ($value * 1103515245 + 12345) % 268435456 for 1 .. $rounds;
    return $value;
}

sub light { spin(20_000) }

sub heavy {
    my $rounds = 60_000;
    spin($rounds);    # the heavy line
}

package Shop::Cart {
    sub total { main::spin(20_000) }
    sub größe { main::spin(20_000) }
}

sub callback { first { spin(20_000) } 1 }
sub guarded { eval { spin(20_000) } }
sub evaluated { eval 'spin(20_000)' }
sub descend { $_[0] ? descend($_[0] - 1) : spin(20_000) }

# Calls that are too short to outweigh their own beginnings and ends.
sub red_leaf { 1 }
sub blue_leaf { 2 }
sub red { red_leaf() }
sub blue { blue_leaf() }
sub short { red(), blue() for 1 .. 3000 }

sub mixed {
    light();
    heavy();
    Shop::Cart->total;
    Shop::Cart->größe;
    callback();
    guarded();
    evaluated();
    descend(100);
    short();
}

sub endless { descend(1500) }
sub doze { sleep 60 }
sub nap { select undef, undef, undef, 0.02 }

my @kept;
sub hoard { push @kept, 'x' x (1 << 20); nap() }

sub threaded {
    require threads;
    threads->create(sub { heavy() for 1 .. 30 })->join;
}

sub main {
    require Time::HiRes;
    my $end = Time::HiRes::time() + $ARGV[1];
    main->can($ARGV[0])->() while Time::HiRes::time() < $end;
}

main();
