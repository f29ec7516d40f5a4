// C# whose call paths are known. Usage: CASE SECONDS
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using System.Threading;

namespace Shop
{
    static class Routes
    {
        static long sink;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Spin(int rounds)
        {
            long value = sink;
            for (int i = 0; i < rounds; i++)
                value = value * 6364136223846793005L + (value >> 29);
            return value;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Light() => sink = Spin(500_000);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Heavy() => sink = Spin(1_500_000);

        class Basket<T>
        {
            [MethodImpl(MethodImplOptions.NoInlining)]
            public void Total() => sink = Spin(500_000);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Sort()
        {
            var words = new List<string>();
            for (int i = 0; i < 2000; i++)
                words.Add((i * 0x1e3779b9).ToString("x"));
            words.Sort(StringComparer.Ordinal);
            sink += Regex.Matches(string.Join(" ", words), "[a-f]+[0-9]").Count;
        }

        public static long Emitted() => Spin(500_000) + 1;

        static readonly Func<long> made = Make();

        static Func<long> Make()
        {
            var method = new DynamicMethod("Made", typeof(long), null, typeof(Routes), true);
            var code = method.GetILGenerator();
            code.Emit(OpCodes.Call, typeof(Routes).GetMethod("Emitted"));
            code.Emit(OpCodes.Neg);
            code.Emit(OpCodes.Ret);
            return method.CreateDelegate<Func<long>>();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Mixed()
        {
            Light();
            Heavy();
            new Basket<string>().Total();
            Sort();
            sink = made();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Nap()
        {
            Thread.Sleep(20);
            sink++;
        }

        static readonly List<byte[]> hoarded = new();

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Hoard()
        {
            hoarded.Add(new byte[1 << 20]);
            Array.Fill(hoarded[^1], (byte)1);
            Nap();
            sink++;
        }

        static void Main(string[] arguments)
        {
            Console.WriteLine("ready");
            var clock = Stopwatch.StartNew();
            while (clock.Elapsed.TotalSeconds < double.Parse(arguments[1]))
                if (arguments[0] == "hoard")
                    Hoard();
                else
                    Mixed();
        }
    }
}
