# Writes SOURCE, which holds the text of FILES. See boxcar_embed.
set(code "#include <string_view>\n\nnamespace boxcar {\n\n")
string(APPEND code "std::string_view embedded_file(std::string_view name) {\n")
foreach(name IN LISTS FILES)
  file(READ ${name} text)
  string(APPEND code "  if (name == \"${name}\") return R\"embedded(${text})embedded\";\n")
endforeach()
file(WRITE ${SOURCE} "${code}  return {};\n}\n\n}  // namespace boxcar\n")
