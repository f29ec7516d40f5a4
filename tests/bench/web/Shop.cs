// A page of a shop in ASP.NET Core. Usage: PORT
using System.Linq;
using System.Net;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var shop = builder.Build();
shop.MapGet("/cart/{id}", async (string id) =>
{
    await Task.Yield();
    var items = Enumerable.Range(0, 200).Select(i => new Item($"item {i} of {id}", i * 7919 % 1000, i % 5));
    var rows = items.OrderBy(item => item.Price).Select(item => $"<li>{WebUtility.HtmlEncode(item.Name)}: {item.Price}</li>");
    return new { Html = string.Concat(rows) };
});
shop.Run($"http://127.0.0.1:{args[0]}");

record Item(string Name, int Cents, int Count)
{
    public double Price => Cents * Count / 100.0;
}
