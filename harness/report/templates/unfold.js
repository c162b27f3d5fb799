// A link opens the collapsed section that it leads to, and printing opens them all.
const unfold = (hash) => document.getElementById(decodeURIComponent(hash.slice(1)))?.setAttribute("open", "");
for (const link of document.querySelectorAll(".findings a")) link.onclick = () => unfold(link.hash);
onload = onhashchange = () => unfold(location.hash);
onbeforeprint = () => document.querySelectorAll("details").forEach((fold) => (fold.open = true));
