/* It is only linked, for a microcontroller, so that its addresses can be looked up. */
volatile int pin;

static inline __attribute__((always_inline)) int scale(int value)
{
    pin = value;
    return value * pin + 3;
}

static inline __attribute__((always_inline)) int filter(int value)
{
    pin = scale(value);
    return scale(pin + 1);
}

__attribute__((noinline, section(".iram"))) int on_interrupt(int count)
{
    while (count--)
        pin = filter(count);
    return pin;
}

__attribute__((noinline)) static int read_sensor(int channel)
{
    pin = channel;
    return on_interrupt(pin) + 1;
}

void app_main(void)
{
    for (;;)
        pin = read_sensor(pin) + filter(pin);
}
