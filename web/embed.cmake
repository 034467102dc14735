# Writes the FILES into the C++ source OUTPUT, for assets.hpp.
set(entries "")
foreach(file ${FILES})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "      {\"${file}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"web/assets.hpp\"

const sublet::web::Assets& sublet::web::assets() {
  static const Assets all{
${entries}  };
  return all;
}
")
